"""Suspect a shared library that is missing, or a copy of one that the loader finds first."""

import glob
import os
import re
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Scene, Suspect
from envdoctor.doctor.model import Fix
from envdoctor.doctor.real.contents import read_or_empty
from envdoctor.doctor.real.files import Thing
from envdoctor.doctor.real.remedies import prepend_folder
from envdoctor.errors import SetupError
from envdoctor.evidence.hints import find_missing_library
from envdoctor.packages.apt.contents import unpack_library
from envdoctor.state import Key
from envdoctor.trials.in_place.view import resolve_folder

_LIBRARY = re.compile(r"/[^\s:'\"()]*/lib[\w+.-]*\.so[.\d]*")


def inspect(scene: Scene) -> Iterator[Suspect]:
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
