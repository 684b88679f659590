"""Suspect what a package's build lacks, if the command is an install that fails."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.model import Fix
from envdoctor.doctor.real.contents import list_tree
from envdoctor.doctor.real.sides import Plan
from envdoctor.errors import SetupError
from envdoctor.evidence.logs.installers import find_failed_build
from envdoctor.evidence.signatures import split_lines
from envdoctor.packages.apt.contents import find_header_package, unpack_package
from envdoctor.state import Key
from envdoctor.trials.in_place.view import resolve_folder
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import sort_key

# The last of these that a log has names the package.
_PACKAGE = re.compile(
    r"(?:Failed to (?:download and )?build `|that satisfies the requirement )([\w.-]+)==([\w.+!]+)"
    r"|(?:Downloading|Using cached|Processing) (?:\S*/)?([\w.-]+)-(\d[\w.+!]*)\.(?:tar\.gz|zip)"
)
# A sign in a build's output, and the releases of a build dependency from before each change that broke builds.
_LIMITS = {
    r"[Cc]ython": ["cython<3.1", "cython<3"],
    r"pkg_resources|distutils|setup command|setuptools\.command|use_2to3": [
        f"setuptools<{each}" for each in (81, 72, 66, 58)
    ],
    r"numpy": ["numpy<2"],
}
_HEADER = re.compile(r"fatal error: '?([\w./+-]+\.h(?:pp)?)(?:: No such file|' file not found)")
_PROGRAM = re.compile(
    r"(?:command|execute|directory:) '(?:\S*[/-])?([\w+-]+)'|([\w+-]+)(?: executable|: command|:) not found"
)
_PROGRAM_PACKAGES = {
    **dict.fromkeys(("gcc", "cc", "g++", "c++", "make"), "build-essential"),
    **{name: name for name in ("gfortran", "pkg-config", "swig", "cmake")},
    "pg_config": "libpq-dev",
}


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Add the Debian package of a missing header or compiler, or build with an older build dependency."""
    build = find_failed_build(split_lines(scene.run.log))
    named = _PACKAGE.findall(scene.run.log)
    if not named or not (build or "Could not find a version" in scene.message):
        return
    name, version = filter(None, named[-1])
    key = Key("pip", canonical_name(name))
    hint = _find_wheel(scene, key, version)
    if hint:
        scene.add_lead(hint)
        hint = f". {hint}"
    output = "\n".join(build[0]) if build else ""
    for missing, package in _list_missing(scene, output):
        yield from _supply(scene, package, f"{key.name} {version} needs {missing} to build, which is missing", hint)
    for limit in (limit for sign, limits in _LIMITS.items() if re.search(sign, output) for limit in limits):
        sentence = f"{key.name} {version} does not build, and does with the build dependency {limit}"
        yield Suspect(f"a build with {limit}", [_constrain(scene, key.name, limit, sentence + hint)])


def _find_wheel(scene: Scene, key: Key, version: str) -> str:
    """Return a sentence on the first later release that needs no build."""
    own, releases = sort_key(version, "version"), scene.case.catalog.list_releases(key)
    later = [each.version for each in releases if each.is_usable and own and sort_key(each.version, "version") >= own]
    if not later or sort_key(later[0], "version") == own:
        return ""
    python = scene.environment.minor
    return f"{key.name} {version} has no wheel for Python {python} on this platform; {later[0]} has one"


def _list_missing(scene: Scene, output: str) -> Iterator[tuple[str, str | None]]:
    """Yield each header or program that a build has missed, with its Debian package if that is known."""
    for header in dict.fromkeys(_HEADER.findall(output)):
        is_pythons = header == "Python.h"
        yield header, f"libpython{scene.environment.minor}-dev" if is_pythons else find_header_package(header)
    for name in dict.fromkeys("".join(groups) for groups in _PROGRAM.findall(output)):
        is_missed = rf"{re.escape(name)}.*(?:No such file|not found)|such file.*{re.escape(name)}"
        if name in _PROGRAM_PACKAGES and re.search(is_missed, output):
            yield name, _PROGRAM_PACKAGES[name]


def _supply(scene: Scene, package: str | None, sentence: str, hint: str) -> Iterator[Suspect]:
    scene.add_lead(sentence + f". Debian's and Ubuntu's {package} has it" * bool(package))
    try:
        if package and not scene.environment.root:
            root, version = unpack_package(package, scene.case.states.scratch)
            paths = [path for path in list_tree(str(root)) if "/share/doc/" not in path]
            plan = Plan(optional_files={resolve_folder(path.removeprefix(str(root))): path for path in paths})
            scene.case.states.planner.added[Key("apt", package), version] = plan
            yield Suspect(package, [Edit(Key("apt", package), version, sentence + hint)])
    except SetupError as error:
        scene.add_lead(f"{package} could not be tried: {error.summary}")


def _constrain(scene: Scene, name: str, limit: str, sentence: str) -> Edit:
    """Return an edit that limits a build dependency. pip before 25.3 takes that from its plain constraints."""
    is_uv = "Failed to build `" in scene.run.log
    names = ["UV_BUILD_CONSTRAINT"] if is_uv else ["PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"]
    descriptor, path = tempfile.mkstemp(dir=scene.case.states.scratch)
    with open(descriptor, "w", encoding="utf-8") as file:
        print(limit, file=file)
    key, value, own = Key("install", name), f"built with {limit}", scene.environment.variables
    variables = {each: f"{own.get(each, '')} {path}".strip() for each in names}
    scene.case.states.planner.added[key, value] = Plan(variables=variables)
    free = next(each for number in count() if not Path(each := f"build-constraints{number or ''}.txt").exists())
    # The installers split these variables at spaces, and a URL has none.
    place = Path(free).absolute().as_uri() if " " in os.getcwd() else f"$PWD/{free}"
    settings = [f'export {each}="${each} {place}"' if each in own else f'export {each}="{place}"' for each in names]
    return Edit(key, value, sentence, remedies=[Fix([f"echo {shlex.quote(limit)} > {free}"], settings)])
