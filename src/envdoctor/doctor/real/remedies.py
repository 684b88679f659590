"""Find the tools that own a real environment, and the commands that undo a difference in it. None deletes a file."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Mapping
from itertools import count

from uv import find_uv_bin

from envdoctor.doctor.lock_files import LockTool
from envdoctor.doctor.model import Fix, Toolbox
from envdoctor.doctor.real.contents import Contents, Installed, read_or_empty
from envdoctor.doctor.real.environment import Environment
from envdoctor.doctor.real.files import Thing
from envdoctor.state import End, Key
from envdoctor.supervisor.installed import UNKNOWN
from envdoctor.supervisor.tracing.sources import find_owner
from envdoctor.trials.in_place.view import is_inside, list_parents
from envdoctor.util.package_syntax import CommandWords, canonical_name

_CONDA_TOOLS = {"conda": "CONDA_EXE", "mamba": "MAMBA_EXE", "micromamba": "MAMBA_EXE"}


def find_tools(environment: Environment, contents: Contents, lock: LockTool | None) -> Toolbox:
    """Return the installers of an environment. A fix names it by its path, and so works from any shell."""
    records = [each.record for each in contents.packages.values() if each.record]
    installers = Counter(read_or_empty(f"{record['path']}/INSTALLER").strip() for record in records)
    python = _quote(str(environment.interpreter))
    pip = CommandWords(f"{python} -m pip install", f"{python} -m pip uninstall -y", "==")
    if environment.root:
        return Toolbox((pip,), None)
    has_pip = any(os.path.isdir(f"{folder}/pip") for folder in environment.package_folders)
    uv = _describe_uv(environment.variables, f" --python {python}")
    is_uv_first = not has_pip or (installers["uv"] > installers["pip"] and uv.install.startswith("uv "))
    elsewhere = {key.name: each.folder for key, each in contents.packages.items() if key.kind == "pip"}
    added = environment.list_folders("PYTHONPATH")
    options = {name: f"--target {_quote(folder)}" for name, folder in elsewhere.items() if folder in added}
    ways = (uv, *[pip] * has_pip) if is_uv_first or options else (pip, uv)
    conda = _find_conda(environment)
    has_conda = conda or (lock and any(each.conda for each in lock.changes))
    from_conda = {key.name: each.conda_name for key, each in contents.packages.items() if each.conda_name}
    required = {canonical_name(line) for record in records for line in record["requires"] if "extra ==" not in line}
    has_needed_project = any(record["editable"] and record["name"] in required for record in records)
    return Toolbox(ways, conda, lock, has_needed_project, options, from_conda if has_conda else {})


def describe_plain_tools(variables: Mapping[str, str]) -> Toolbox:
    """Return the installers for a side that is not on this machine. They change the active environment."""
    return Toolbox((_describe_uv(variables, ""),))


def list_install_remedies(
    name: str, contents: Mapping[End, Contents], environment: Environment, toolbox: Toolbox
) -> list[Fix]:
    """Return the ways to undo a difference in how a package is installed."""
    if shadow := contents["bad"].shadows.get(name):
        return [*_leave_out_folder(shadow.folder, environment), _move_aside(_list_top_level(shadow))]
    hiding = contents["good"].shadows.get(name) if "good" in contents else None
    installed = contents["bad"].packages.get(Key("pip", name)) or contents["bad"].packages.get(Key("conda", name))
    copy = hiding or installed
    advice = Fix(advice=[f"Install {name} as the good side has it"])
    good = contents["good"].packages.get(Key("pip", name)) if "good" in contents else None
    if good and good.record and good.record["editable"]:
        return [Fix([f"{toolbox.pip[0].install} --no-deps -e {_quote(str(good.record['source']))}"]), advice]
    if not copy or copy.package.version == UNKNOWN or (copy.record and copy.record["editable"]):
        return [advice]
    if copy.key.kind == "conda" or (copy.conda_name and toolbox.conda):
        pin = shlex.quote(f"{copy.conda_name or name}={copy.package.version}")
        return [Fix([f"{toolbox.conda.install} --force-reinstall {pin}"]), advice] if toolbox.conda else [advice]
    source = copy.record and copy.record["source"]
    requirement = f"{name} @ {source}" if source else f"{name}=={copy.package.version}"
    pin = shlex.quote(source if source and source.startswith("/") else requirement)
    options = " ".join(filter(None, ["--force-reinstall --no-deps", toolbox.options.get(name)]))
    reinstall = Fix([f"{toolbox.pip[0].install} {options} {pin}"])
    # An installer cannot remove a package that has lost its records, and its cache may have the same faulty build.
    afresh = _move_aside(_list_top_level(copy)) + Fix([f"{toolbox.pip[-1].install} {options} --no-cache-dir {pin}"])
    return [reinstall, advice] if hiding or environment.root else [reinstall, afresh]


def list_thing_remedies(
    thing: Thing, environments: Mapping[End, Environment], owners: Mapping[str, str | None], toolbox: Toolbox
) -> list[Fix]:
    """Return the ways to give the bad side the good side's file, library or program. `owners` are an image's."""
    bad, good = environments["bad"], environments.get("good", environments["bad"])
    kind = thing.key.kind
    source, place = _keep_existing(thing.places["good"], good), _keep_existing(thing.places["bad"], bad)
    if source is None:
        return _hide(str(place), bad)
    owner = owners.get(source) if good.root else find_owner(os.path.realpath(source))
    package = owner.split()[0] if owner and owner.endswith("(apt)") else None
    if good.root or bad.root or (kind == "file" and _is_systems(thing.places["bad"] or f"{bad.site}/")):
        if package and (kind != "file" or not place):
            version = f" ({good.label} has {str(owner).split()[1]})" * bool(place and kind == "library")
            return [Fix(advice=[f"{'sudo ' * (not bad.root)}apt-get install {package}{version}"])]
        where = f" to {thing.places['bad']}" if thing.places["bad"] else ""
        return [Fix(advice=[f"Copy {source} from {good.label}{where}"])]
    if kind == "file":
        target = thing.places["bad"] or f"{bad.site}/{(thing.spare or ('', ''))[1]}"
        folder = os.path.dirname(target)
        copy = [] if os.path.isdir(folder) else [f"mkdir -p {_quote(folder)}"]
        copy.append(f"cp -R {_quote(source)} {_quote(target)}")
        return [(_move_aside([place]) if place else Fix()) + Fix(copy, folders=[folder])]
    variable = "PATH" if kind == "program" else "LD_LIBRARY_PATH"
    prepend = prepend_folder(variable, os.path.dirname(source))
    own = (find_owner(os.path.realpath(place)) or "") if place else ""
    if own.endswith("(conda)") and toolbox.conda:
        update = toolbox.conda.install.replace(" install ", " update ", 1)
        return [Fix([f"{update} {own.split()[0]}"]), Fix(settings=[f"export LD_PRELOAD={shlex.quote(source)}"])]
    if place and os.path.dirname(place) in bad.list_folders(variable) and not _is_systems(place):
        return [*_leave_out_folder(os.path.dirname(place), bad), _move_aside([place]), prepend]
    return [prepend]


def prepend_folder(variable: str, folder: str) -> Fix:
    """Return the setting that puts a folder first in a variable such as PATH."""
    return Fix(settings=[f'export {variable}={shlex.quote(folder)}"${{{variable}:+:${variable}}}"'])


def _describe_uv(variables: Mapping[str, str], target: str) -> CommandWords:
    uv = "uv" if shutil.which("uv", path=variables.get("PATH")) or not target else shlex.quote(find_uv_bin())
    # uv reads none of pip's settings.
    is_pips = "PIP_INDEX_URL" in variables and not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & variables.keys()
    index = ' --default-index "$PIP_INDEX_URL"' * bool(is_pips and target)
    return CommandWords(f"{uv} pip install{target}{index}", f"{uv} pip uninstall{target}", "==")


def _find_conda(environment: Environment) -> CommandWords | None:
    """Return the commands of the tool that made a prefix, or else of another that is here."""
    history = read_or_empty(f"{environment.prefix}/conda-meta/history")
    made_by = re.findall(r"(?m)^# cmd: \S*?(micromamba|mamba|conda)\b", history)
    for name in (*made_by[-1:], *_CONDA_TOOLS):
        named = environment.variables.get(_CONDA_TOOLS[name], "")
        program = name if shutil.which(name, path=environment.variables.get("PATH")) else shlex.quote(named)
        if program == name or os.path.basename(named) == name:
            where = f"-y --prefix {_quote(str(environment.prefix))}"
            return CommandWords(f"{program} install {where} -c conda-forge", f"{program} remove --force {where}", "=")
    return None


def _hide(place: str, environment: Environment) -> list[Fix]:
    if environment.root or _is_systems(place):
        return [Fix(advice=[f"Move {place} away"])]
    return [_move_aside([place]), *_leave_out_folder(os.path.dirname(place), environment)]


def _leave_out_folder(folder: str, environment: Environment) -> list[Fix]:
    """Return the setting with which a folder is no longer searched, if there is one."""
    for variable in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        if folder in environment.list_folders(variable):
            rest = ":".join(each for each in environment.list_folders(variable) if each != folder)
            return [Fix(settings=[f"export {variable}={shlex.quote(rest)}" if rest else f"unset {variable}"])]
    is_user_site = folder in environment.package_folders and not folder.startswith(f"{environment.prefix}/")
    return [Fix(settings=["export PYTHONNOUSERSITE=1"])] if is_user_site else []


def _list_top_level(installed: Installed) -> list[str]:
    inside = (path[len(installed.folder) + 1 :] for path in installed.files if path.startswith(f"{installed.folder}/"))
    names = {name.partition("/")[0] for name in inside} - {"__pycache__", "bin", *installed.shared}
    return [f"{installed.folder}/{name}" for name in sorted(names)]


def _move_aside(paths: list[str]) -> Fix:
    commands = []
    for path in paths:
        free = next(name for number in count() if not os.path.lexists(name := f"{path}.off{number or ''}"))
        commands.append(f"mv {_quote(path)} {_quote(free)}")
    return Fix(commands, folders=list(map(os.path.dirname, paths)))


def _is_systems(path: str) -> bool:
    """Return whether changing a file needs root, or is for the machine's owner to decide."""
    folder = next(filter(os.path.isdir, list_parents(path)), "/")
    is_shared = is_inside(path, ["/usr", "/etc", "/bin", "/lib"]) and "-packages/" not in path
    return is_shared or not os.access(folder, os.W_OK)


def _quote(path: str) -> str:
    """Return a path for the shell. One in the current folder is relative, which is shorter and names no user."""
    relative = os.path.relpath(path)
    is_plain = ("/" in relative or relative == ".") and not relative.startswith("-")
    return shlex.quote((relative if is_plain else f"./{relative}") if is_inside(path, [os.getcwd()]) else path)


def _keep_existing(path: str | None, environment: Environment) -> str | None:
    return path if path and os.path.exists(environment.root + path) else None
