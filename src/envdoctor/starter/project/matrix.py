"""Write the lines of a project's first matrix."""

import logging
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.git_history import asks_git
from envdoctor.matrix.local_files import list_file_names
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.starter.project.metadata import Project, read_metadata
from envdoctor.starter.project.suite import SuiteCommand, guess_suite, read_tox_suite
from envdoctor.starter.project.tools import (
    SITE_PACKAGES,
    ToolError,
    Tox,
    ask_backend,
    read_hatch_environments,
    read_tox_config,
)
from envdoctor.starter.yaml_text import escape_template, yaml_template
from envdoctor.util.text import one_line

log = logging.getLogger(__name__)

# Python 3 is named by its minor version here. Few build backends still run on an older one than this.
_OLDEST_PYTHON = 7
# An upper limit of Requires-Python may be far ahead. It is taken as the newest Python only up to this one.
_NEWEST_PYTHON = 14
_NO_LIMIT = 99
_NOT_BUILT = re.compile(r"(^|/)(\.[^/]*|test(s|ing)?|docs?|examples?|bench\w*|scripts|tools)/")
_COMPILERS = {"c-compiler": (".c", ".pyx"), "cxx-compiler": (".cc", ".cpp", ".cxx", ".pyx")}
_EXPECT = r"""
# A Python that Requires-Python rules out is no surprise. Put the failures that you understand above this entry,
# such as: - {when: {resolution: lowest-direct}, outcome: fail, note: Why it happens., fix: What to do.}
expect:
  - outcome: [pass, uninstallable]
    output: 'Python version \(\S+\) does not satisfy'"""


def project_lines(folder: Path, matrix_folder: Path) -> list[str]:
    """Return a matrix that runs the tests on the oldest and newest Python, with the lowest and newest dependencies."""
    notes: list[str] = []
    with tempfile.TemporaryDirectory(prefix="envdoctor-init-") as scratch:
        pythons, suites = _read_suites(folder, Path(scratch).resolve(), notes)
    for item in dict.fromkeys(item for suite in suites.values() for item in suite.left_out):
        notes.append(f'Left out, so add what the tests need of it under "pip": {item}')
    lines = []
    for note in map(one_line, notes):
        log.warning("%s", note)
        lines.append(f"# {note}")

    path = os.path.relpath(folder, matrix_folder)
    lines += ["# The tests run in a copy of the project's folder.", f"files: {{project: {yaml_template(path)}}}"]
    if compilers := _list_compilers(folder):
        lines += ["# The project has sources to compile.", "conda:", *(f"  - {name}" for name in compilers)]
        if _OLDEST_PYTHON in pythons:
            crypt = f"{{{{ 'libxcrypt' if python == '{pythons[_OLDEST_PYTHON]}' }}}}"
            lines += ["  # The headers of this Python include crypt.h.", f'  - "{crypt}"']
    start = ["cd project", *_write_copy_script(folder)]
    recipes = {pythons[minor]: _recipe_lines(suite, path, start) for minor, suite in suites.items()}
    axis = ["  python:", "    values:"]
    for version, recipe in recipes.items():
        axis += [f"      {version}:", *(f"        {line}" for line in recipe)]
    if recipes[pythons[min(pythons)]] == recipes[pythons[max(pythons)]]:
        lines += recipes[pythons[min(pythons)]]
        axis = [f"  python: [{', '.join(recipes)}]"]
    return [
        *lines,
        "",
        "axes:",
        f"  # The oldest and the newest of: {', '.join(pythons.values())}",
        *axis,
        "  # The floors that the project declares, and the newest releases.",
        "  resolution: [lowest-direct, highest]",
        *_EXPECT.splitlines(),
    ]


def _read_suites(folder: Path, scratch: Path, notes: list[str]) -> tuple[dict[int, str], dict[int, SuiteCommand]]:
    """Return the project's Pythons, and the suites of the oldest and the newest. A tool that fails adds a note."""

    @contextmanager
    def note_failure(advice: str) -> Iterator[None]:
        try:
            yield
        except ToolError as error:
            notes.append(f"{advice}: {error}")

    metadata = read_metadata(folder)
    if metadata.is_computed:
        with note_failure("Check the Pythons and the test tools, since the build backend failed"):
            metadata = ask_backend(folder, metadata, scratch)
    pythons = _list_pythons(metadata, [])
    from_tox, hatch = {}, {}
    if read_tox_config(folder) is not None:
        with note_failure("Check the test command, since tox failed"):
            tox = Tox(folder, scratch)
            pythons = _list_pythons(metadata, list(tox.names))
            from_tox = {minor: read_tox_suite(folder, metadata, tox, minor) for minor in {min(pythons), max(pythons)}}
    if not (from_tox and all(from_tox.values())):
        with note_failure("Check the test tools, since hatch failed"):
            hatch = read_hatch_environments(folder, scratch)
    ends = (min(pythons), max(pythons))
    return pythons, {minor: from_tox.get(minor) or guess_suite(folder, metadata, hatch, minor) for minor in ends}


def _list_pythons(metadata: Project, tested: list[int]) -> dict[int, str]:
    """Return the Pythons that Requires-Python allows, from its floor to the newest that tox or a classifier names."""
    try:
        specifier = SpecifierSet(metadata.requires_python)
    except InvalidSpecifier:
        raise EnvdoctorError(f'Requires-Python is "{metadata.requires_python}", which is not a range.') from None
    allowed = {}
    for minor in range(_OLDEST_PYTHON, _NO_LIMIT):
        # A cell has the newest release of its series, unless that is ruled out.
        newest_first = (f"3.{minor}.{micro}" for micro in (_NO_LIMIT, *range(30, -1, -1)))
        if release := next(filter(specifier.contains, newest_first), None):
            allowed[minor] = release.removesuffix(f".{_NO_LIMIT}")
    if not allowed:
        raise EnvdoctorError(f'Requires-Python is "{specifier}", which allows no series from 3.{_OLDEST_PYTHON} on.')
    classified = re.findall(r"Python :: 3\.(\d+)", "\n".join(metadata.classifiers))
    named = sorted({*tested, *map(int, classified)}.intersection(allowed))
    default = int(DEFAULT_PYTHON.removeprefix("3.")) if _NO_LIMIT - 1 in allowed else _NEWEST_PYTHON
    oldest = min(allowed) if specifier else min(named, default=default)
    newest = max(named, default=max(oldest, default))
    return {minor: version for minor, version in allowed.items() if oldest <= minor <= newest}


def _recipe_lines(suite: SuiteCommand, path: str, start: list[str]) -> list[str]:
    def locate(item: str) -> str:
        located = os.path.normpath(Path(path, item))
        return located if located.startswith(".") else f"./{located}"

    extras = f"[{','.join(suite.extras)}]" if suite.extras else ""
    tools = [locate(tool) if tool.startswith("./") else tool for tool in suite.tools]
    script = "\n".join([*start, *suite.script])
    return [
        "pip:",
        f"  - {yaml_template(locate('.') + extras)}",
        f"  # Test tools, from {suite.source}. With no lower bound, they stay new in every cell.",
        *(f"  - {yaml_template(tool)}" for tool in tools),
        "run: |",
        *(f"  {escape_template(line)}" for line in script.splitlines()),
        # Before Python 3.12, unittest exits with 0 if it finds no test.
        *(["output: '^Ran [1-9]'"] if re.search(r"-m unittest\b", script) else []),
    ]


def _list_compilers(folder: Path) -> list[str]:
    """Return the conda packages that compile the project's sources."""
    names = [name for name in list_file_names(folder) if not _NOT_BUILT.search(name)]
    return [package for package, suffixes in _COMPILERS.items() if any(name.endswith(suffixes) for name in names)]


def _write_copy_script(folder: Path) -> list[str]:
    """Return shell lines that give the packages in the project's copy what a build makes, such as _version.py."""
    paths = (path.parent.relative_to(folder) for top in (".", "src") for path in folder.glob(f"{top}/*/__init__.py"))
    packages = sorted(path for path in paths if not _NOT_BUILT.search(f"{path}/"))
    if not (packages and (asks_git(folder) or _list_compilers(folder))):
        return []
    lines = ["# The tests may import this copy, so it gets the files that the build made.", f"site={SITE_PACKAGES}"]
    for path in packages:
        installed = f'"$site"/{shlex.quote(path.name)}'
        lines.append(f"if [ -d {installed} ]; then cp -R {installed} {shlex.quote(str(path.parent))}; fi")
    return lines
