"""Find the packages, pins and nearby files that a repro needs, by reading its text. The repro is never run.

The pins make one cell the user's own environment, and still let the other cells move.
"""

import ast
import contextlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from packaging.requirements import Requirement

from envdoctor.matrix.local_files import walk_files
from envdoctor.packages.ecosystem import parse_requirements, python_markers
from envdoctor.packages.interpreter import Interpreter
from envdoctor.privacy.redaction import clean_urls
from envdoctor.supervisor.installed import PipRecord, list_files, read_pip_packages
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import canonical_name

# The path of a module.
_MODULE_FILE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd))")
_QUOTED_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_SYNTAX_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
log = logging.getLogger(__name__)

_UPPER_LIMITS = ("<", "<=", "==", "===", "~=")


class InstalledPackage(msgspec.Struct, frozen=True):
    """A pip package. `folder` or `url` is set if it did not come from an index."""

    name: str
    version: str
    folder: Path | None = None
    url: str | None = None


class ModuleProviders:
    """The package behind each module that one Python can import."""

    def __init__(self, interpreter: Interpreter) -> None:
        records = read_pip_packages(interpreter.path).values()
        # Earlier on the path wins, and a listed file wins over a guess.
        self._providers: dict[str, PipRecord] = {}
        for list_modules in (_read_listed_modules, _guess_modules):
            for record in records:
                for module in list_modules(record):
                    self._providers.setdefault(module, record)

    def find(self, module: str) -> InstalledPackage | None:
        """Return the package with the longest start of a dotted name. Packages may share a namespace, as `google`."""
        while module and module not in self._providers:
            module = module.rpartition(".")[0]
        return describe_package(self._providers[module]) if module else None


def _read_listed_modules(record: PipRecord) -> list[str]:
    return [match[1].replace("/", ".") for match in map(_MODULE_FILE.fullmatch, list_files(record)) if match]


def _guess_modules(record: PipRecord) -> list[str]:
    """Guess the modules of a package that lists none, such as an editable install or one from Debian."""
    if any(not module.startswith("_") for module in _read_listed_modules(record)):
        return []
    top_level = Path(record["path"], "top_level.txt")
    modules = decode_text(top_level.read_bytes()).split() if top_level.is_file() else []
    return modules or [record["name"].replace("-", "_")]


def describe_package(record: PipRecord) -> InstalledPackage:
    """Return a package with the folder or URL that it was installed from."""
    source = record["source"]
    if source and source.startswith("/"):
        return InstalledPackage(record["name"], record["version"], folder=Path(source))
    return InstalledPackage(record["name"], record["version"], url=source and clean_urls(source))


class PythonNeeds(Struct):
    """What a Python repro needs. `missing` are the modules that it imports but that are not installed."""

    files: list[Path]
    packages: list[InstalledPackage] = []
    missing: list[str] = []
    is_test: bool = False


def find_python_needs(script: Path, interpreter: Interpreter) -> PythonNeeds:
    """Follow the imports of a script, and of the local modules that it imports."""
    providers = ModuleProviders(interpreter)
    needs = PythonNeeds([script], is_test=_only_defines_tests(_parse(script)))
    sources = [script]
    for source in sources:  # grows as local modules are found
        tree = _parse(source)
        needs.files += find_named_files(_list_strings(tree), script.parent)
        modules = list(_list_imports(tree))
        if needs.is_test:
            modules.append("pytest")
        for module in modules:
            top_level = module.partition(".")[0]
            is_standard = top_level in interpreter.standard_modules
            package = None if is_standard else providers.find(module)
            local = _find_local_module(top_level, script.parent, exists_elsewhere=is_standard or bool(package))
            if local:
                needs.files.append(local)
                files = walk_files(local) if local.is_dir() else [local]
                sources += [file for file in files if file.suffix == ".py" and file.is_file() and file not in sources]
            elif package:
                needs.packages.append(package)
            elif not is_standard and top_level not in sys.stdlib_module_names:
                needs.missing.append(top_level)
    needs.files = list(dict.fromkeys(needs.files))
    needs.packages = list(dict.fromkeys(needs.packages))
    needs.missing = list(dict.fromkeys(needs.missing))
    return needs


def find_named_files(words: Iterable[str], folder: Path) -> list[Path]:
    """Return the files in `folder` that the words name. Hidden files are left out, as they may hold secrets."""
    found = []
    for path in map(Path, dict.fromkeys(words)):
        with contextlib.suppress(OSError):
            is_hidden = any(part.startswith(".") for part in path.parts)
            if not is_hidden and not path.is_absolute() and (folder / path).is_file():
                found.append(folder / path)
    return found


def find_included_files(source: Path) -> list[Path]:
    """Return a C or C++ file and the local headers that it includes."""
    files = [source]
    for file in files:  # grows as headers are found
        names = _QUOTED_INCLUDE.findall(decode_text(file.read_bytes()))
        paths = [os.path.relpath(file.parent / name, source.parent) for name in names]
        files += [header for header in find_named_files(paths, source.parent) if header not in files]
    return files


def _find_local_module(name: str, folder: Path, *, exists_elsewhere: bool) -> Path | None:
    """Return the file or folder that `import name` finds in `folder`."""
    if (folder / name / "__init__.py").is_file():
        return folder / name
    if (folder / f"{name}.py").is_file():
        return folder / f"{name}.py"
    # As in Python, a folder with no __init__.py counts only when nothing else has its name.
    if not exists_elsewhere and (folder / name).is_dir():
        return folder / name
    return None


def _parse(source: Path) -> ast.Module:
    """Parse a Python file. If that fails, parse only its import lines: it may be written for a newer Python."""
    data = source.read_bytes()
    with warnings.catch_warnings(action="ignore"):
        with contextlib.suppress(*_SYNTAX_ERRORS):
            return ast.parse(data)
        statements = []
        for line in re.findall(r"^[ \t]*((?:import|from) [^\n(]*)", decode_text(data), re.MULTILINE):
            with contextlib.suppress(*_SYNTAX_ERRORS):
                statements += ast.parse(re.sub(r"import[\s\\]*$", "import *", line)).body
        return ast.Module(statements, [])


def _list_imports(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), names=names, level=0):
                yield from (f"{module}.{alias.name}" for alias in names)
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(module)), *_],
            ) if all(part.isidentifier() for part in module.split(".")):
                yield module


def _list_strings(tree: ast.Module) -> list[str]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _only_defines_tests(tree: ast.Module) -> bool:
    """Return whether a file defines tests and never calls them. Run as a script, it would always pass."""
    tests = {node: node.name for node in tree.body if isinstance(node, _DEFINITIONS) and _is_test(node)}
    for statement in tree.body:
        # To be the base of a class is not to be called.
        if statement in tests or (isinstance(statement, ast.ClassDef) and statement.bases):
            continue
        for node in ast.walk(statement):
            match node:
                case ast.Name(id=name) if name in tests.values():
                    return False
                case ast.Compare(left=ast.Name(id="__name__")) | ast.Call(func=ast.Attribute(attr="main")):
                    return False
    return bool(tests)


def _is_test(node: ast.FunctionDef | ast.ClassDef) -> bool:
    """Return whether pytest would collect a definition. A unittest class may have any name."""
    if node.name.startswith(("test", "Test")):
        return True
    if not (isinstance(node, ast.ClassDef) and node.bases):
        return False
    is_test_case = any(re.search(r"Test|Case$", ast.unparse(base)) for base in node.bases)
    return is_test_case or any(getattr(member, "name", "").startswith("test") for member in node.body)


def choose_pins(
    interpreter: Interpreter, imported: list[InstalledPackage], varied: list[InstalledPackage]
) -> dict[InstalledPackage, list[InstalledPackage]]:
    """Return the packages to pin: those that the imported ones need, and the rest of a virtual environment.

    Each comes with the varied packages that it is tied to. Its pin holds only while those have the installed version.
    """
    environment = _Environment(interpreter)
    names = environment.list_with_dependencies(package.name for package in imported)
    for name in sorted(names):
        for conflict in environment.list_conflicts(name):
            log.warning("%s requires %s, which is not what is installed. Your own cell will differ.", name, conflict)
    # An optional package or a plugin can change a result. A system's Python has too much else, and not from an index.
    if Path(interpreter.prefix, "pyvenv.cfg").is_file():
        names |= environment.list_installable(Path(interpreter.prefix))

    moved_by = {axis: environment.list_with_dependencies([axis.name]) for axis in varied}
    pins = {}
    for name in sorted(names - {axis.name for axis in varied}):
        tied_to = [axis for axis, moved in moved_by.items() if name in moved or environment.limits(name, moved)]
        pins[environment.packages[name]] = tied_to
    return pins


class _Environment:
    """The packages of one Python, and what each requires."""

    def __init__(self, interpreter: Interpreter) -> None:
        markers = python_markers(interpreter.version)
        self._records = read_pip_packages(interpreter.path)
        self.packages = {name: describe_package(record) for name, record in self._records.items()}
        self._requires = {
            name: parse_requirements(record["requires"], markers) for name, record in self._records.items()
        }

    def list_with_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return the installed packages among `names`, and all that they require."""
        found = [name for name in names if name in self.packages]
        for name in found:  # grows as dependencies are found
            required = {canonical_name(requirement.name) for requirement in self._requires[name]}
            found += required.intersection(self.packages).difference(found)
        return set(found)

    def list_conflicts(self, name: str) -> list[Requirement]:
        """Return the requirements of a package that the installed versions do not meet."""
        conflicts = []
        for requirement in self._requires[name]:
            installed = self.packages.get(canonical_name(requirement.name))
            if not (installed and requirement.specifier.contains(installed.version, prereleases=True)):
                conflicts.append(requirement)
        return conflicts

    def list_installable(self, prefix: Path) -> set[str]:
        """Return the packages under `prefix` that an index can give again, together with their dependencies."""
        troublesome = set()
        for name, package in self.packages.items():
            if package.folder or package.url or self.list_conflicts(name):
                troublesome.add(name)
        own = [name for name, record in self._records.items() if Path(record["path"]).is_relative_to(prefix)]
        return {name for name in own if troublesome.isdisjoint(self.list_with_dependencies([name]))}

    def limits(self, name: str, others: Collection[str]) -> bool:
        """Return whether a package keeps any of the others from being upgraded."""
        for requirement in self._requires[name]:
            has_upper_limit = any(clause.operator in _UPPER_LIMITS for clause in requirement.specifier)
            if has_upper_limit and canonical_name(requirement.name) in others:
                return True
        return False
