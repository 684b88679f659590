"""Write the lines of a project's first matrix."""

import logging
import os
import re
import tempfile
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.starter.project.metadata import Project, read_metadata
from envdoctor.starter.project.suite import SuiteCommand, guess_suite, read_tox_suite
from envdoctor.starter.project.tox import Tox, ToxError, has_tox_config
from envdoctor.starter.yaml_text import escape_template, yaml_template
from envdoctor.util.text import one_line

log = logging.getLogger(__name__)

# Python 3 is named by its minor version here. Few build backends still run on an older one than this.
_OLDEST_PYTHON = 7
_NO_LIMIT = 99
_EXPECT = r"""
# A Python that Requires-Python rules out is no surprise. Put the failures that you understand above this entry,
# such as: - {when: {resolution: lowest-direct}, outcome: fail, note: Why it happens., fix: What to do.}
expect:
  - outcome: [pass, uninstallable]
    output: 'Python version \(\S+\) does not satisfy'"""


def project_lines(folder: Path, matrix_folder: Path) -> list[str]:
    """Return a matrix that runs the tests on the oldest and newest Python, with the lowest and newest dependencies."""
    metadata = read_metadata(folder)
    pythons = _list_pythons(metadata, [])
    suites: dict[int, SuiteCommand | None] = {}
    if has_tox_config(folder):
        try:
            with tempfile.TemporaryDirectory(prefix="envdoctor-tox-") as scratch:
                tox = Tox(folder, Path(scratch).resolve())
                pythons = _list_pythons(metadata, list(tox.names))
                suites = {minor: read_tox_suite(folder, metadata, tox, minor) for minor in {pythons[0], pythons[-1]}}
        except ToxError as error:
            log.warning("tox's configuration is not used, so check the test command. tox failed: %s", error)
    path = os.path.relpath(folder, matrix_folder)
    recipes, left_out = {}, []
    for minor in (pythons[0], pythons[-1]):
        suite = suites.get(minor) or guess_suite(folder, metadata)
        recipes[f"3.{minor}"] = _recipe_lines(suite, path)
        left_out += suite.left_out

    lines = []
    for item in map(one_line, dict.fromkeys(left_out)):
        log.warning("Left out, so the tests may lack a package: %s", item)
        lines.append(f'# Left out, so add what the tests need of it under "pip": {item}')
    lines += ["# The tests run in a copy of the project's folder.", f"files: {{project: {yaml_template(path)}}}"]
    axis = ["  python:", "    values:"]
    for version, recipe in recipes.items():
        axis += [f"      {version}:", *(f"        {line}" for line in recipe)]
    if recipes[f"3.{pythons[0]}"] == recipes[f"3.{pythons[-1]}"]:
        lines += recipes[f"3.{pythons[0]}"]
        axis = [f"  python: [{', '.join(recipes)}]"]
    return [
        *lines,
        "",
        "axes:",
        f"  # The oldest and the newest of: {', '.join(f'3.{minor}' for minor in pythons)}",
        *axis,
        "  # The floors that the project declares, and the newest releases.",
        "  resolution: [lowest-direct, highest]",
        *_EXPECT.splitlines(),
    ]


def _list_pythons(metadata: Project, tested: list[int]) -> list[int]:
    """Return the Pythons that Requires-Python allows, from its floor to the newest that tox or a classifier names."""
    try:
        specifier = SpecifierSet(metadata.requires_python)
    except InvalidSpecifier:
        raise EnvdoctorError(f'Requires-Python is "{metadata.requires_python}", which is not a range.') from None
    # A cell has the newest release of its series.
    allowed = [minor for minor in range(_OLDEST_PYTHON, _NO_LIMIT) if f"3.{minor}.{_NO_LIMIT}" in specifier]
    if not allowed:
        raise EnvdoctorError(f'Requires-Python is "{specifier}", which allows no series from 3.{_OLDEST_PYTHON} on.')
    classified = re.findall(r"Python :: 3\.(\d+)", "\n".join(metadata.classifiers))
    named = sorted({*tested, *map(int, classified)}.intersection(allowed))
    default = int(DEFAULT_PYTHON.removeprefix("3."))
    oldest = allowed[0] if specifier else min(named, default=default)
    newest = max(named, default=max(oldest, default))
    return [minor for minor in allowed if oldest <= minor <= newest]


def _recipe_lines(suite: SuiteCommand, path: str) -> list[str]:
    def locate(item: str) -> str:
        located = os.path.normpath(Path(path, item))
        return located if located.startswith(".") else f"./{located}"

    extras = f"[{','.join(suite.extras)}]" if suite.extras else ""
    tools = [locate(tool) if tool.startswith("./") else tool for tool in suite.tools]
    script = "\n".join(["cd project", *suite.script])
    return [
        "pip:",
        f"  - {yaml_template(locate('.') + extras)}",
        f"  # Test tools, from {suite.source}. With no lower bound, they stay new in every cell.",
        *(f"  - {yaml_template(tool)}" for tool in tools),
        "run: |",
        *(f"  {escape_template(line)}" for line in script.splitlines()),
    ]
