"""Suspect a requirement that is not met, and a module that no package has."""

import re
import sys
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.alone.versions import split_releases
from envdoctor.packages.ecosystem import is_satisfied
from envdoctor.state import Key
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.requirements import parse_requirements, python_markers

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


def inspect(scene: Scene) -> Iterator[Suspect]:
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
