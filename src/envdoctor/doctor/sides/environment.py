"""Read a real environment: a venv or a conda prefix, this machine, or an image."""

import os
from contextlib import closing
from pathlib import Path
from shutil import which

from msgspec.structs import replace

from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.align import find_other_channels
from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.packages.ecosystem import InstalledPackages
from envdoctor.packages.interpreter import find_interpreter
from envdoctor.privacy.redaction import register_url
from envdoctor.privacy.variables import split_variables
from envdoctor.settings import Settings
from envdoctor.supervisor.installed import UNKNOWN, Records, read_records
from envdoctor.supervisor.machine import read_settings
from envdoctor.util.text import is_utf8


def read_environment(label: str, location: str | None) -> Reading:
    """Read the environment of a folder or a Python. No location is the Python on PATH, if there is one."""
    side = Side(label, "environment")
    if location and Path(location).is_dir() and not Path(location, "bin/python").exists():
        if Path(location, "conda-meta").is_dir():
            return _add_packages(side, read_records([], location))
        if Path(location, "pyvenv.cfg").exists():
            raise EnvdoctorError(f"The Python that {label} was made with is gone. Give a listing of its packages.")
        raise EnvdoctorError(f"{label} is a folder, but not an environment: it has no bin/python.")
    try:
        interpreter = find_interpreter(location)
    except Unavailable:
        raise
    except EnvdoctorError:
        raise EnvdoctorError(f"{location or 'The python on PATH'} does not run as a Python does.") from None
    if interpreter is None:
        return _add_packages(side, read_records([], os.environ.get("CONDA_PREFIX")))
    # The path is not resolved, because a venv's Python is a link out of the venv.
    program = str(Path(which(interpreter.program) or interpreter.program).absolute())
    side = replace(side, python=interpreter.version, interpreter=program)
    return _add_packages(side, read_records(interpreter.path, interpreter.prefix))


def read_shell() -> dict[str, str]:
    """Return the variables of the shell that started envdoctor."""
    # A request to the supervisor is UTF-8.
    variables = {name: value for name, value in os.environ.items() if is_utf8(name + value)}
    variables.pop("ENVDOCTOR_RESTARTED", None)
    if variables.get("LC_CTYPE") == "C.UTF-8":
        del variables["LC_CTYPE"]  # Python sets it for itself in the C locale (PEP 538)
    return variables


def read_here(python: str | None = None) -> Reading:
    """Read this machine, with the Python on PATH unless another is given."""
    reading = read_environment(python or "here", python)
    installed = InstalledPackages(None).read_versions("apt")
    apt = {name: version for name, version in installed.items() if version} if installed else None
    env, hidden = split_variables(read_shell())
    side = replace(reading.side, label="here", source="here", apt=apt, env=env, machine=read_settings())
    return replace(reading, side=side, hidden=hidden)


def read_image(label: str, settings: Settings) -> Reading:
    """Read the image that `image:NAME` names."""
    from envdoctor.engines.docker.image_runner import ImageRunner

    name = label.removeprefix("image:")
    if not name:
        raise EnvdoctorError("Write the image's name after image:, such as image:python:3.12-slim.")
    with closing(ImageRunner(settings)) as runner:
        image = runner.open_image(name)
    env, hidden = split_variables(image.variables)
    notes = [f"The ENTRYPOINT of {name} is not run."] if image.has_entrypoint else []
    probe = image.probe
    apt = image.base.apt or None
    side = Side(label, "image", probe.python, apt=apt, env=env, machine=probe.machine, image=image.base.id, notes=notes)
    return replace(_add_packages(side, probe.records), hidden=hidden)


def _add_packages(side: Side, records: Records) -> Reading:
    conda = {name: package for name, package in records["conda"].items() if name != "python"}
    side = replace(
        side,
        conda={name: version for name, (version, _) in conda.items()},
        conda_builds={name: build for name, (_, build) in conda.items()},
    )
    pip = {}
    conda_as_pip = {}
    for name, record in sorted(records["pip"].items()):
        source = record["source"] and register_url(record["source"])
        if record["manager"] == "conda":
            conda_as_pip[name] = record["version"]
        elif source and record["editable"]:
            side.editable[name] = source
        elif record["manager"] == "pip":
            pip[name] = record["version"]
            if source:
                side.urls[name] = source
            elif record["version"] == UNKNOWN:
                side.unavailable[name] = f"{side.label} has records of two versions of it. Install it again there"
    return Reading(replace(side, pip=pip), conda_as_pip=conda_as_pip, channels=find_other_channels(records["channels"]))
