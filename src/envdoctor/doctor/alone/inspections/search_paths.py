"""Suspect what a search path gives: a module, a program or a shared library that is missing, or hides another."""

import glob
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.model import Fix
from envdoctor.doctor.real.contents import Installed, read_or_empty
from envdoctor.doctor.real.files import Thing
from envdoctor.doctor.real.remedies import prepend_folder
from envdoctor.errors import SetupError
from envdoctor.evidence.hints import find_missing_library
from envdoctor.packages.apt.contents import unpack_library
from envdoctor.state import Key
from envdoctor.trials.in_place.view import resolve_folder
from envdoctor.util.package_syntax import read_project_name

_LIBRARY = re.compile(r"/[^\s:'\"()]*/lib[\w+.-]*\.so[.\d]*")


def inspect_modules(scene: Scene) -> Iterator[Suspect]:
    """Hide each one that the run used. The command's own files, and the project's own package, stay."""
    for name, shadow in scene.contents.shadows.items():
        label = scene.state.get(Key("install", name))
        if label and (not scene.run.opened or not set(shadow.files).isdisjoint(scene.run.opened)):
            edit = Edit(Key("install", name), None, f"{name} {label}")
            yield Suspect(f"{name} without its copy in {shadow.folder}", [edit])
    providers = {module: each for each in scene.packages.values() for module in each.modules}
    for path in [] if scene.environment.root else _list_modules(scene):
        module = os.path.basename(path).partition(".")[0]
        installed = providers.get(module)
        hides_another = installed or module in sys.stdlib_module_names
        if hides_another and _was_used(scene, path) and not _is_own(scene, path, installed):
            hidden = f"{installed.key.name} {installed.package.version}" if installed else f"Python's own {module}"
            shown = os.path.relpath(path) if path.startswith(f"{os.getcwd()}/") else path
            yield Suspect(f"without {shown}", [scene.hide("file", path, f"{shown} hides {hidden}")])


def _list_modules(scene: Scene) -> list[str]:
    """Return the modules that no package owns: beside the command's scripts, and in the folders of packages."""
    scripts = [os.path.dirname(word) for word in re.findall(r"[\w./-]+\.py\b", scene.case.command)]
    paths = list(scene.contents.loose.values())
    for folder in dict.fromkeys(map(os.path.realpath, [".", *scripts])):
        paths += sorted(glob.glob(f"{glob.escape(folder)}/*.py"))
        paths += map(os.path.dirname, sorted(glob.glob(f"{glob.escape(folder)}/*/__init__.py")))
    return [path for path in dict.fromkeys(paths) if os.path.dirname(path) != scene.environment.site]


def _was_used(scene: Scene, path: str) -> bool:
    folder, name = os.path.split(path)
    starts = (path, f"{folder}/__pycache__/{name.partition('.')[0]}.")
    return not scene.run.opened or any(each.startswith(starts) for each in scene.run.opened)


def _is_own(scene: Scene, path: str, installed: Installed | None) -> bool:
    """Return whether the command names a file, or whether it is the source that the installed package comes from."""
    name = os.path.basename(path)
    if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", scene.case.command) and name.endswith(".py"):
        return True
    if installed is None:
        return os.path.isdir(path) and path.startswith(f"{os.getcwd()}/") and name in ("test", "tests")
    if installed.key.name in (read_project_name(Path.cwd()), read_project_name(Path(path).parent)):
        return True
    own, theirs = _read_lines(path), _read_lines(f"{installed.folder}/{name}")
    return path.startswith(f"{os.getcwd()}/") and len(own & theirs) > len(own) / 2


def _read_lines(path: str) -> set[bytes]:
    files = [path] if os.path.isfile(path) else glob.glob(f"{glob.escape(path)}/*.py")
    return {line for file in files for line in Path(file).read_bytes().splitlines() if line.strip()}


def inspect_programs(scene: Scene) -> Iterator[Suspect]:
    """Start the command's program with this environment's Python, or from an environment in the project."""
    if scene.environment.root or not re.search(r"No module named|command not found", scene.log):
        return
    for name in dict.fromkeys(re.findall(r"(?:^|[;&|]\s*)([a-z][\w.-]*)", scene.case.command)):
        found = shutil.which(name, path=scene.environment.variables.get("PATH"))
        module = name.replace("-", "_")
        is_installed = any(module in each.modules for each in scene.packages.values())
        if is_installed and not (found and os.path.realpath(os.path.dirname(found)) == scene.environment.bin):
            sentence = f"{found} is not this environment's {name}" if found else f"{name} is not on PATH"
            line = f"{shlex.quote(str(scene.environment.interpreter))} -m {module}"
            yield _redirect(scene, name, line, sentence, Fix(advice=[f"Write python -m {module} in place of {name}"]))
        for venv in (".venv", "venv", "env"):
            program = os.path.abspath(f"{venv}/bin/{name}")
            if os.path.isfile(program) and os.path.realpath(venv) != scene.environment.prefix:
                sentence = f"{venv} is not activated, so {name} is {found or 'not found'}"
                yield _redirect(scene, name, shlex.quote(program), sentence, Fix(settings=[f". {venv}/bin/activate"]))


def _redirect(scene: Scene, name: str, line: str, sentence: str, remedy: Fix) -> Suspect:
    script = Path(tempfile.mkdtemp(dir=scene.case.states.scratch), name)
    script.write_text(f'#!/bin/sh\nexec {line} "$@"\n', encoding="utf-8")
    script.chmod(0o755)
    thing = Thing(Key("program", name), {"good": line, "bad": None}, ("bin", name))
    return Suspect(f"{line} as {name}", [scene.supply(thing, str(script), sentence, remedy)])


def inspect_libraries(scene: Scene) -> Iterator[Suspect]:
    """Supply a missing library from this machine or from its distribution, and hide the copies on LD_LIBRARY_PATH."""
    if scene.environment.root:
        return
    for name in _list_missing(scene):
        yield from _supply(scene, name)
    folders = scene.environment.list_folders("LD_LIBRARY_PATH")
    paths = [*_LIBRARY.findall(scene.log), *filter(_LIBRARY.fullmatch, scene.run.opened)]
    paths = list(map(resolve_folder, paths))
    copies = [path for path in dict.fromkeys(paths) if os.path.dirname(path) in folders and os.path.isfile(path)]
    edits = [scene.hide("library", path, f"{path} is loaded in place of a copy that works") for path in copies]
    yield Suspect("without the libraries of LD_LIBRARY_PATH", edits)


def _list_missing(scene: Scene) -> list[str]:
    """Return the library that the loader missed, or those that the failing code asks ctypes for."""
    if missing := find_missing_library(scene.log):
        return [missing]
    names = []
    for file in re.findall(r'File "([^"]+)"', scene.log)[-2:]:
        names += re.findall(r"""find_library\(['"]([\w.+-]+)['"]\)""", read_or_empty(file))
    loaded = {os.path.basename(path).partition(".so")[0] for path in scene.run.opened if os.path.isfile(path)}
    return [f"lib{name}.so" for name in dict.fromkeys(names) if f"lib{name}" not in loaded][:2]


def _supply(scene: Scene, name: str) -> Iterator[Suspect]:
    prefix, site = scene.environment.prefix, scene.environment.site
    places = [f"{prefix}/lib", f"{site}/*/lib", f"{site}/*/*/lib", "/opt/*/lib*", "/usr/local/*/lib*"]
    for path in [path for place in places for path in sorted(glob.glob(f"{place}/{glob.escape(name)}"))][:2]:
        thing = Thing(Key("library", name), {"good": path, "bad": None}, ("lib", name))
        sentence = f"The loader does not find {path}"
        remedy = prepend_folder("LD_LIBRARY_PATH", os.path.dirname(path))
        yield Suspect(path, [scene.supply(thing, os.path.realpath(path), sentence, remedy)])
    try:
        package, folder = unpack_library(name, scene.case.states.scratch, scene.case.resolvers.resolutions)
    except SetupError as error:
        scene.add_lead(f"The library {name} may be missing, and could not be tried: {error.summary}")
        return
    thing = Thing(Key("library", name), {"good": package, "bad": None}, ("lib", ""))
    advice = Fix(advice=[f"sudo apt-get install {package}"])
    edit = scene.supply(thing, folder, f"The library {name} is missing", advice)
    yield Suspect(f"the libraries of {package}", [edit])
