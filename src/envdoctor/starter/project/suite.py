"""Work out what a project's tests need, and how they run."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from poetry.core.constraints.version import VersionRange, parse_constraint

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.local_files import walk_files
from envdoctor.matrix.render.file_refs import FileResolver, read_requirement
from envdoctor.packages.pip.settings import is_pypi
from envdoctor.starter.project.metadata import Project, Sources, read_sources
from envdoctor.starter.project.tools import HatchEnvironment, Tox
from envdoctor.util.package_syntax import canonical_name

_TEST_NAMES = ("test", "tests", "testing", "hatch-test")
_DEVELOPMENT_NAMES = ("dev", "develop", "development")
_REQUIREMENTS_FILES = ("requirements/{}.txt", "requirements[-_]{}.txt", "{}[-_]requirements.txt", "{}/requirements.txt")
# A cell has no network or pip, and a coverage threshold says nothing about compatibility.
_LEFT_OUT = re.compile(r"(\S*python\S* (-\w )*-\w*m )?(\S*/)?(coverage (?!run)|codecov|coveralls|(uv )?pip3? )")
# A cell is installed already, so these tools have nothing to do in it.
_SYNC = re.compile(r"(poetry|pdm|uv) (install|sync|lock|export)\b")
_RUN = re.compile(r"(poetry|pdm|uv) run (-.*? )??(?<!--with )(?=(python[\d.]*|py\.?test|coverage run)( |$))")
_MANAGERS = ("poetry", "pdm", "uv", "hatch")
Hatch = dict[str, list[HatchEnvironment]]


class SuiteCommand(Struct, frozen=True):
    """How to test a project: the extras and test tools to install, and shell lines to run in its folder."""

    extras: list[str]
    tools: list[str]
    script: list[str]
    source: str
    # Files that could not be read, and commands that install packages.
    left_out: list[str]


def read_tox_suite(folder: Path, metadata: Project, tox: Tox, minor: int) -> SuiteCommand | None:
    """Return the suite of tox's environment for Python 3.`minor`, or None if a cell cannot run its commands."""
    environment = tox.read_environment(minor)
    given = [*environment.commands_pre, *environment.commands]
    commands, left_out = [], []
    for command in given:
        words = [word for word in shlex.split(_RUN.sub("", command)) if not word.startswith("--basetemp=")]
        if words[0] == "-" and re.search(r"\b(pytest|unittest)\b", command):
            del words[0]  # tox may ignore the tests' exit code, but a cell must not
        text = f"{' '.join(words).lstrip('- ')} "
        if not (_LEFT_OUT.match(text) or _SYNC.match(text)):
            commands.append(words)
        elif "install" in words and not _SYNC.match(text):
            left_out.append(" ".join(words[words.index("install") :]))
    if not commands or any(words[0] in _MANAGERS for words in commands):
        return None
    groups = [*environment.dependency_groups, *(() if environment.no_default_groups else metadata.default_groups)]
    lines = [*environment.deps, *_expand(metadata, environment.only_groups or groups, environment.extras)]
    source = "tox"
    is_managed = any(_SYNC.search(command) or _RUN.search(command) for command in given)
    if is_managed or not (lines or "unittest" in " ".join(given)):  # another tool, or a plugin, installs them
        own, source = _find_requirements(folder, metadata, {}, minor)
        lines += own
    # tox's virtual environments have setuptools before Python 3.12.
    lines.append('setuptools; python_version < "3.12"')
    suite = _build_suite(folder, metadata, lines, tox.write_script(environment, commands), source)
    suite.left_out.extend(left_out)
    return suite


def guess_suite(folder: Path, metadata: Project, hatch: Hatch, minor: int) -> SuiteCommand:
    """Return a suite that runs pytest, with the test requirements that the project has for Python 3.`minor`."""
    names = [path.relative_to(folder).as_posix() for path in walk_files(folder) if path.suffix == ".py"]
    if any(re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", name) for name in names):
        files = []
    else:  # pytest does not look for these names by itself
        files = [name for name in names if re.search(r"(^|/)tests?\.py$|^tests?/(?!__init__|conftest)[^/]*$", name)]
        if not files:
            raise EnvdoctorError(f"Found no tests in {folder}. A source archive may leave them out; try a checkout.")
    lines, source = _find_requirements(folder, metadata, hatch, minor)
    return _build_suite(folder, metadata, lines, [shlex.join(["pytest", *files])], source)


def _expand(metadata: Project, groups: Iterable[str], extras: Iterable[str]) -> list[str]:
    """Return the requirements that some of the project's groups and extras stand for."""
    lines = [line for group in groups for line in metadata.groups.get(canonical_name(group), ())]
    return lines + [f"{metadata.name or '.'}[{extra}]" for extra in extras]


def _find_requirements(folder: Path, metadata: Project, hatch: Hatch, minor: int) -> tuple[list[str], str]:
    """Return the first list that is named for tests or development, and the first with pytest. Say where they are."""
    usual = (*_TEST_NAMES, *_DEVELOPMENT_NAMES, *hatch.keys() & {"default"})
    names = dict.fromkeys([*usual, *metadata.groups, *metadata.extras, *hatch])
    lists = [(name, *found) for name in names for found in _list_named(name, folder, metadata, hatch, minor)]
    named = [(source, lines) for name, source, lines in lists if name in usual and lines]
    with_pytest = [(source, lines) for _, source, lines in lists if _has_pytest(lines, folder, metadata)]
    chosen = dict(named[:1] + with_pytest[:1])
    return list(chain(*chosen.values())), " and ".join(chosen) or "a guess, since the project lists none"


def _list_named(
    name: str, folder: Path, metadata: Project, hatch: Hatch, minor: int
) -> Iterator[tuple[str, list[str]]]:
    """Yield each list of requirements that has this name, after a phrase that says where it is."""
    if name in metadata.groups:
        yield f'the "{name}" requirements', metadata.groups[name]
    if name in metadata.extras:
        yield f'the "{name}" extra', metadata.extras[name]
    if name in hatch:
        same_python = (each for each in hatch[name] if each.python.replace(".", "") == f"3{minor}")
        found = next(same_python, hatch[name][-1])
        lines = found.requirements + _expand(metadata, found.dependency_groups, found.features)
        yield f'hatch\'s "{name}" environment', lines
    for pattern in _REQUIREMENTS_FILES:
        for path in folder.glob(pattern.format(glob.escape(name))):
            file = path.relative_to(folder).as_posix()
            yield file, [f"-r {file}"]


def _has_pytest(lines: list[str], folder: Path, metadata: Project) -> bool:
    """Return whether pytest or a plugin is in these lines, or in the files and extras that they name."""
    return any(tool.startswith("pytest") for tool in _build_suite(folder, metadata, lines, [], "").tools)


def _build_suite(folder: Path, metadata: Project, lines: list[str], script: list[str], source: str) -> SuiteCommand:
    """Sort requirements into extras and tools. The project's own dependencies are left to the resolution."""
    extras, listed, left_out = [], [], []
    pending = list(lines)
    seen: set[str] = set()
    for line in pending:  # grows as test extras are found
        try:
            requirements, own_extras = _read_line(line, folder, metadata)
        except ValueError as error:
            left_out.append(f"{line} ({str(error).partition('. ')[0]})")
            continue
        for extra in sorted(own_extras - seen):
            if extra in (*_TEST_NAMES, *_DEVELOPMENT_NAMES) and extra in metadata.extras:
                pending += metadata.extras[extra]
            else:
                extras.append(extra)
        seen |= own_extras
        listed += requirements
    tools = _choose_tools(listed, metadata, extras)
    for tool, command in (("pytest", r"\bpy\.?test\b"), ("coverage", r"\bcoverage run\b")):
        if re.search(command, " ".join(script)) and tool not in map(canonical_name, tools):
            tools.append(tool)
    return SuiteCommand(extras, _keep_sources(tools, read_sources(folder), left_out), script, source, left_out)


def _keep_sources(tools: list[str], sources: Sources, left_out: list[str]) -> list[str]:
    """Return the tools, each from the source that the project gives it, and never from the default index instead."""
    lines = list(sources.options)
    for tool in (*sources.untold, *tools):
        name = canonical_name(tool)
        if name not in sources.packages or "@" in tool:
            lines.append(tool)
            continue
        source, extras = sources.packages[name], "".join(re.findall(r"^[\w.-]+ ?(\[.*?\])", tool))
        if source is None:
            left_out.append(f"{name} (its source cannot be written as one requirement)")
        elif source.startswith("--index "):
            lines += [tool] if is_pypi(source.split()[1]) else [source, tool]
        else:
            lines.append(source + extras if source.startswith("./") else f"{name}{extras} @ {source}")
    return list(dict.fromkeys(lines))


def _choose_tools(listed: list[str], metadata: Project, extras: list[str]) -> list[str]:
    """Return the requirements that the project does not have itself."""
    dependencies = {}
    for line in chain(metadata.dependencies, *(metadata.extras.get(extra, ()) for extra in extras)):
        dependencies[canonical_name(line)] = line
    tools = []
    for line in listed:
        name = canonical_name(line)
        if name in dependencies:
            # The tests may need an extra of a dependency, which must keep the project's floor.
            with_extra = re.match(r"[\w.-]+ ?\[.*?\]", line)
            if with_extra:
                tools.append(with_extra[0] + re.sub(r"^[\w.-]+ ?(\[.*?\])?", "", dependencies[name]))
        else:
            tools.append(_remove_floor(line))
    return list(dict.fromkeys(tools))


def _read_line(line: str, folder: Path, metadata: Project) -> tuple[list[str], set[str]]:
    """Return the requirements that a line stands for, and apart from them the extras of the project that it names."""
    found = read_requirement(line, FileResolver(folder))
    requirements = list(found.options)
    own: list[str] = []
    for requirement in found.named:
        is_own = canonical_name(requirement) == canonical_name(metadata.name)
        (own if is_own else requirements).append(requirement)
    for package in found.local:
        path = os.path.relpath(folder / str(package.file.path), folder)
        if path == ".":
            own.append(package.extras)
        else:
            requirements.append(f"./{path}{package.extras}")
    extras = ",".join(re.findall(r"\[(.*?)\]", " ".join(own)))
    return requirements, {canonical_name(extra) for extra in extras.split(",") if extra.strip()}


def _remove_floor(line: str) -> str:
    """Remove a tool's lower bounds and pins, so that it stays new in every cell.

    A pin could hold the project's dependencies back. One of pytest or a plugin cannot, and stays as an upper limit.
    """
    try:
        requirement = Requirement(line)
    except InvalidRequirement:  # an option, a path or a URL
        return line
    clauses = []
    for clause in requirement.specifier:
        if clause.operator == "==" and "*" not in clause.version:
            if canonical_name(line).startswith("pytest"):
                clauses.append(f"<={clause.version.partition('+')[0]}")
        elif clause.operator in ("~=", "=="):
            series = parse_constraint(str(clause))
            clauses += [f"<{series.max.stable}"] if isinstance(series, VersionRange) and series.max else []
        elif not clause.operator.startswith(">"):
            clauses.append(str(clause))
    requirement.specifier = SpecifierSet(",".join(clauses))
    return str(requirement)
