"""Suspect the versions of packages: one that is missing, a requirement that is not met, or another release.

The best guide is time: a package worked with the releases of its own day.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from packaging.specifiers import SpecifierSet

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.alone.progress import is_importing
from envdoctor.errors import SetupError
from envdoctor.packages.ecosystem import is_satisfied, parse_requirements, python_markers
from envdoctor.packages.pip.index import Release
from envdoctor.packages.programs import run_program
from envdoctor.state import PYTHON, Key
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import sort_key

_MAX_SUSPECTED = 3
_DAYS_BACK = (120, 400, 900, 1800)
_PYTHONS = range(8, 15)
# An error that a change in the language or its standard library gives.
_OF_PYTHON = re.compile(r"SyntaxError|not subscriptable|operand type\(s\) for \||mutable default")
_STANDARD_MODULES = {*sys.stdlib_module_names, "imp", "distutils", "cgi", "asyncore", "imghdr", "pipes", "tomllib"}
# Modules whose package has another name, or that Python or a venv used to come with. No other name is guessed.
_PROVIDERS = {
    "pkg_resources": "setuptools",
    "setuptools": "setuptools",
    "distutils": "setuptools",
    "cgi": "legacy-cgi",
    "audioop": "audioop-lts",
    "imghdr": "standard-imghdr",
    "asyncore": "pyasyncore",
    "asynchat": "pyasynchat",
    "yaml": "pyyaml",
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "attr": "attrs",
    "OpenSSL": "pyopenssl",
    "git": "gitpython",
}
_WELL_KNOWN = (
    "numpy pandas scipy matplotlib requests six packaging pytz tzdata typing_extensions importlib_metadata pytest"
)


def propose_likely(scene: Scene) -> Iterator[Suspect]:
    """Yield other releases of the packages that the failure names or went through, and of what those depend on."""
    catalog = scene.case.catalog
    suspected = list(dict.fromkeys([*scene.named, *scene.in_stack, *_list_started(scene)]))
    # A crash may have no stack that names a package.
    suspected = suspected or (scene.used[::-1] if scene.run.classification.signal else [])
    catalog.prefetch(suspected[: 2 * _MAX_SUSPECTED])
    if project_day := suspected and _find_project_day():
        edits = _go_back(scene, list(dict.fromkeys([*suspected, *scene.used])), project_day)
        yield Suspect(f"the releases from the project's last commit, on {project_day.date()}", edits)
    days = {key: day for key in suspected[: 2 * _MAX_SUSPECTED] if (day := catalog.find_day(key, scene.state[key]))}
    # The oldest is the likeliest to have been left behind by the others.
    for anchor in sorted(days, key=days.__getitem__)[:_MAX_SUSPECTED]:
        needed = _list_dependencies(scene, anchor)
        edits = _go_back(scene, [key for key in dict.fromkeys([*suspected, *needed]) if key != anchor], days[anchor])
        if any(edit.key in (*scene.named, *needed) for edit in edits):
            yield Suspect(f"the releases from the time of {anchor.name} {scene.state[anchor]}", edits)
    for key in suspected[:_MAX_SUSPECTED]:
        for version in _choose_probes(scene, key):
            yield Suspect(f"{key.name} {version}", [Edit(key, version)])


def propose_general(scene: Scene) -> Iterator[Suspect]:
    """Yield other releases of everything that the run used, and other Pythons."""
    catalog = scene.case.catalog
    keys = sorted(scene.used, key=lambda key: key not in (*scene.named, *scene.in_stack))
    catalog.prefetch(keys)
    days = [day for key in keys if (day := catalog.find_day(key, scene.state[key]))]
    for count in _DAYS_BACK if days else ():
        day = max(days) - timedelta(days=count)
        yield Suspect(f"the releases of {day.date()}", _go_back(scene, keys, day))
    yield Suspect("the newest releases", list(_go_forward(scene, keys)))
    if scene.environment.minor and not scene.environment.root and _may_be_pythons(scene):
        own = int(scene.environment.minor.split(".")[1])
        # The neighbours first, and then the far ends.
        minors = [each for each in (own - 1, own + 1, own - 3, own + 3) if each in _PYTHONS]
        # Newer syntax needs a newer Python.
        for minor in [_PYTHONS[-1]] if "SyntaxError" in scene.message and not scene.in_stack else minors:
            yield Suspect(f"Python 3.{minor}", [Edit(PYTHON, f"3.{minor}")])


def _find_project_day() -> datetime | None:
    with suppress(OSError, ValueError, SetupError):
        return datetime.fromisoformat(run_program(["git", "log", "-1", "--format=%cI"], 10, "").stdout.strip())
    return None


def _may_be_pythons(scene: Scene) -> bool:
    """Another Python needs every compiled package again, so it is tried only for a crash or an error that fits."""
    details = scene.run.classification
    modules = re.findall(r"(?:module|named|from|object) '(\w+)", scene.message)
    is_likely = _OF_PYTHON.search(scene.message) or _STANDARD_MODULES.intersection(modules)
    return bool(details.signal or is_importing(scene.run) or is_likely)


def _list_started(scene: Scene) -> list[Key]:
    """Return the packages whose programs or modules the command names."""
    words = set(re.findall(r"[\w.-]+", scene.case.command))
    programs = {f"{scene.environment.bin}/{word}" for word in words}
    owners = [each.key for path in sorted(programs) for each in scene.contents.owners.get(path, ())]
    owners += [key for key, installed in scene.packages.items() if not words.isdisjoint(installed.modules)]
    # The test runner is in every run, and is seldom the cause.
    return [key for key in owners if key in scene.packages and (key.name != "pytest" or key in scene.in_stack)]


def _list_dependencies(scene: Scene, key: Key) -> list[Key]:
    """Return the installed packages that one needs, directly or not, the direct ones first."""
    found, used = [key], {each.name for each in scene.used}
    by_name = {each.name: each for each in scene.packages}
    for each in found:
        lines = scene.packages[each].package.requires
        names = (canonical_name(line) for line in lines if "extra" not in line or canonical_name(line) in used)
        found += [by_name[name] for name in dict.fromkeys(names) if name in by_name and by_name[name] not in found]
    return found[1:]


def split_releases(scene: Scene, key: Key) -> tuple[list[Release], list[Release]]:
    """Return the releases before a package's own, and those after it."""
    own = sort_key(scene.state[key], "version")
    if own is None:
        return [], []
    releases = [(sort_key(each.version, "version") or own, each) for each in scene.case.catalog.list_usable(key)]
    return [each for order, each in releases if order < own], [each for order, each in releases if order > own]


def _go_back(scene: Scene, keys: Sequence[Key], day: datetime) -> list[Edit]:
    """Return edits that take packages back to a day, or as near to it as this Python has wheels for."""
    catalog = scene.case.catalog
    catalog.prefetch(keys)
    edits = []
    for key in keys:
        older, own = split_releases(scene, key)[0], catalog.find_day(key, scene.state[key])
        if older and own and own > day:
            of_then = [each for each in older if each.day and each.day <= day]
            edits.append(Edit(key, (of_then[-1] if of_then else older[0]).version))
    return edits


def _go_forward(scene: Scene, keys: Sequence[Key]) -> Iterator[Edit]:
    """Yield the newest release of each pip package that the packages which stay as they are allow."""
    newer = {key: split_releases(scene, key)[1] for key in keys if key.kind == "pip"}
    lines = [line for key, each in scene.packages.items() if not newer.get(key) for line in each.package.requires]
    requirements = parse_requirements(lines, python_markers(scene.environment.python))
    for key, releases in newer.items():
        limits = [each.specifier for each in requirements if canonical_name(each.name) == key.name]
        allowed = [each for each in releases if all(is_satisfied(limit, each.version) for limit in limits)]
        yield from (Edit(key, each.version) for each in allowed[-1:])


def _choose_probes(scene: Scene, key: Key) -> list[str]:
    """Return a few releases of one package, far enough apart for one of them to be past whatever changed."""
    older, newer = split_releases(scene, key)
    own = _name_series(scene.state[key])
    last_of_series = {_name_series(each.version): each.version for each in older}
    series = [version for name, version in last_of_series.items() if name != own][::-1]
    within = [each.version for each in older if _name_series(each.version) == own]
    back = [*series[:1], *within[len(within) // 2 :][:1], *series[2:3], *series[6:7]]
    if not series:
        back += within[len(within) // 5 :][:1]
    forth = [each.version for each in (*newer[-1:], *newer[len(newer) // 2 :][:1])]
    # A package that is many releases behind is likelier to be too old.
    is_behind = bool(newer) and _name_series(newer[-1].version) != own
    return list(dict.fromkeys([*forth[:1], *back, *forth] if is_behind else [*back, *forth]))


def _name_series(version: str) -> tuple[int, ...]:
    """Return the part of a version that changes when a release may break things: 2 of 2.3, and 0.4 of 0.4.1."""
    key = sort_key(version, "version")
    return tuple(key.release[: 1 if key.major else 2]) if key else ()


def inspect_requirements(scene: Scene) -> Iterator[Suspect]:
    """Install the package of a missing module, and then meet each requirement of the project and of what it used."""
    missing = re.search(r"No module named '?([\w.]+)|No package metadata was found for ([\w.-]+)", scene.log[-3000:])
    module = (missing[1] or missing[2]) if missing else ""
    key = _find_provider(scene, module) if module else None
    if key and key not in scene.state:
        for version in _choose_versions(scene, key):
            yield Suspect(f"{key.name} {version}", [Edit(key, version, f"{key.name} is not installed")])
    elif module and not key and "." not in module and module not in sys.stdlib_module_names:
        scene.add_lead(f"No installed package has the module {module}, and nothing here names one that does")
    yield Suspect("the versions that are required", list(_meet_requirements(scene)))
    # A package that was added for its time may be too old for this Python.
    for added in (each for each in scene.in_stack if each not in scene.contents.packages):
        _, later = split_releases(scene, added)
        spread = [later[len(later) // 2], later[len(later) * 3 // 4], later[-1]] if later else []
        for version in dict.fromkeys(each.version for each in spread):
            yield Suspect(f"{added.name} {version}", [Edit(added, version)])


def _find_provider(scene: Scene, module: str) -> Key | None:
    """Return the package of a module, if the project, an installed package or the table names it."""
    top = module.partition(".")[0]
    lines = [line for each in scene.contents.packages.values() for line in each.package.requires]
    named = {*scene.case.catalog.declared, *map(canonical_name, [*lines, *_WELL_KNOWN.split()])}
    spellings = [canonical_name(each) for each in (module, top, f"python-{top}", f"py{top}")]
    name = next((each for each in spellings if each in named), _PROVIDERS.get(top))
    return Key("pip", name) if name and Key("conda", name) not in scene.state else None


def _choose_versions(scene: Scene, key: Key) -> list[str]:
    """Return the newest release, and that from the time of the package that needs it."""
    catalog = scene.case.catalog
    releases = catalog.list_usable(key)
    days = [day for each in scene.in_stack[:1] if (day := catalog.find_day(each, scene.state[each]))]
    of_then = [each for each in releases if days and each.day and each.day <= days[0]]
    recent = releases[len(releases) * 7 // 8 :]
    return list(dict.fromkeys(each.version for each in (*releases[-1:], *of_then[-1:], *recent[:1])))


def _meet_requirements(scene: Scene) -> Iterator[Edit]:
    catalog = scene.case.catalog
    wanted: dict[Key, tuple[SpecifierSet, str]] = {}
    for key in (*scene.named, *scene.in_stack, *scene.used):
        lines = scene.packages[key].package.requires if key.kind == "pip" else []
        for requirement in parse_requirements(lines, python_markers(scene.environment.python)):
            needed = Key("pip", canonical_name(requirement.name))
            if not is_satisfied(requirement.specifier, scene.state.get(needed)):
                wanted.setdefault(needed, (requirement.specifier, key.name))
    for name, specifier in catalog.declared.items():
        if Key("pip", name) in scene.used and not is_satisfied(specifier, scene.state[Key("pip", name)]):
            wanted.setdefault(Key("pip", name), (specifier, "the project"))
    for key, (specifier, whom) in wanted.items():
        was_removed = key in scene.contents.packages and key not in scene.state
        if was_removed or Key("conda", key.name) in scene.state:
            continue
        if fitting := [each for each in catalog.list_usable(key) if is_satisfied(specifier, each.version)]:
            sentence = "" if key in scene.state else f"{key.name} is not installed, and {whom} requires it"
            yield Edit(key, fitting[-1].version, sentence)
