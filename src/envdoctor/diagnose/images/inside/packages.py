"""Read the records of pip and conda packages. Nothing in the environment is imported."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any, TypedDict


class PipRecord(TypedDict):
    """An installed Python package. `manager` is pip, conda or apt, and `origin` is its direct_url.json (PEP 610)."""

    name: str
    version: str
    manager: str
    origin: dict[str, Any]
    requires: list[str]


class Records(TypedDict):
    """The packages of one environment. Each conda package has a version and a build."""

    pip: list[PipRecord]
    conda: dict[str, tuple[str, str]]
    # The channel of each conda package, also under its pip name.
    channels: dict[str, str]


def read_records(python_path: Iterable[str], prefix: str | None) -> Records:
    """Return the packages on a Python's path, in the order of the path, and the conda packages of its prefix."""
    conda = read_conda_records(Path(prefix)) if prefix else []
    channels = {package["name"]: str(package.get("channel") or "") for package in conda}
    owners = {}
    for package in conda:
        for file in package.get("files", []):
            if "-info" in file:
                owners[re.sub(r"(?<=-info)/.*", "", f"{prefix}/{file}")] = package["name"]
    pip = []
    for folder in python_path:
        for path in sorted(Path(folder).glob("*.*-info")):
            record = read_pip_record(path)
            if record and str(path) in owners:
                record["manager"] = "conda"
                channels[record["name"]] = channels[owners[str(path)]]
            if record:
                pip.append(record)
    versions = {package["name"]: (package["version"], package["build"]) for package in conda}
    return Records(pip=pip, conda=versions, channels=channels)


def read_conda_records(prefix: Path) -> list[dict[str, Any]]:
    """Return the content of each file in a prefix's conda-meta."""
    records = []
    for path in prefix.glob("conda-meta/*-*-*.json"):
        with suppress(OSError, ValueError):
            records.append(json.loads(path.read_bytes()))
    return records


def read_pip_record(path: Path) -> PipRecord | None:
    """Read a .dist-info or an .egg-info. Return None if it is damaged."""
    distribution = PathDistribution(path)
    try:
        metadata = distribution.metadata
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    except (OSError, ValueError, TypeError):
        return None
    if not (metadata and "Name" in metadata and "Version" in metadata):
        return None
    manager = "pip"
    if str(path).startswith("/usr/lib/python3/dist-packages/"):
        manager = "apt"
    elif (distribution.read_text("INSTALLER") or "").strip() == "conda":
        manager = "conda"
    # setup.py develop leaves its record in the project's own folder.
    if path.suffix == ".egg-info" and path.parent.name not in ("site-packages", "dist-packages"):
        project = path.parent.parent if path.parent.name == "src" else path.parent
        if (project / "setup.py").exists():
            origin = {"url": project.absolute().as_uri(), "dir_info": {"editable": True}}
    name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
    requires = distribution.requires or []
    return PipRecord(name=name, version=metadata["Version"], manager=manager, origin=origin, requires=requires)
