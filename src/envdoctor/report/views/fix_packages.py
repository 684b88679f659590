"""Choose and order the packages that a fix's line lists, so that the likely cause comes first."""

import re

from envdoctor.matrix.model import NONE
from envdoctor.report.views.wording import describe_package_changes
from envdoctor.results.model import CellResult, Fix, PackageChanges
from envdoctor.util.versions import extends_version

_INTERPRETER = re.compile(r"(python|pypy|nodejs|ruby|perl|php|lua|julia)[\d.]*|r-base|(openjdk|default-j).*")


def list_fix_packages(failing: CellResult, passing: CellResult, fix: Fix) -> list[str]:
    """Describe the other packages that a fix changes: first those that the error names."""
    error = _simplify(" ".join([failing.summary, *failing.frames, *failing.python_frames]))
    libraries = _find_interpreter_libraries(failing, passing)
    named: PackageChanges = {}
    others: PackageChanges = {}
    for key, versions in fix.packages.items():
        name = key.rpartition(":")[2]
        if _follows_axis(versions, failing, fix):
            continue
        if re.search(rf"\b(lib)?{re.escape(_simplify(name))}\b", error):
            named[key] = versions
        elif name not in libraries:
            others[key] = versions
    return describe_package_changes(named) + describe_package_changes(others)


def _simplify(text: str) -> str:
    """Return text in which a package is spelled like its module."""
    return text.lower().replace("-", "_")


def _follows_axis(versions: tuple[str | None, str | None], failing: CellResult, fix: Fix) -> bool:
    """Return whether a package only has the version that an axis sets, like the parts of a compiler."""
    before, after = versions
    return any(
        extends_version(before or NONE, failing.values.get(axis, "")) and extends_version(after or NONE, value)
        for axis, value in fix.change.items()
    )


def _find_interpreter_libraries(failing: CellResult, passing: CellResult) -> set[str]:
    """Return the conda and apt packages that differ only because an interpreter does."""
    libraries = set()
    for kind in ("conda", "apt") if failing.lock.base == passing.lock.base else ("conda",):
        old, new = getattr(failing.lock, kind), getattr(passing.lock, kind)
        changed = {name for name, _ in old.items() ^ new.items()}
        interpreters = set(filter(_INTERPRETER.fullmatch, changed))
        requested = _list_requested(failing, kind) | _list_requested(passing, kind)
        if interpreters and changed & requested <= interpreters:
            libraries |= changed - interpreters
    # conda marks a Python module by its build string. That is the repro's dependency, not the interpreter's.
    builds = failing.lock.conda_builds | passing.lock.conda_builds
    modules = {name for name, build in builds.items() if build.startswith("py")} - {"pip", "setuptools", "wheel"}
    return libraries - modules - failing.lock.pip.keys() - passing.lock.pip.keys()


def _list_requested(cell: CellResult, kind: str) -> set[str]:
    specs = getattr(cell.recipe.environment, kind) if cell.recipe else ()
    return {re.split(r"[\s=<>!~\[]", spec, maxsplit=1)[0] for spec in specs}
