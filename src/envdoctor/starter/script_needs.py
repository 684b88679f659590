"""The packages and neighbouring files that a repro needs, read from its text. It is never run."""

import ast
import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from envdoctor.host.distributions import Installed, InstalledPackage
from envdoctor.host.interpreter import Interpreter
from envdoctor.matrix.local_files import walk_files
from envdoctor.util.fs import decode_text

_QUOTED_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_SYNTAX_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


class PythonNeeds(Struct):
    files: list[Path]
    packages: list[InstalledPackage] = []
    missing: list[str] = []
    is_test: bool = False


def python_needs(script: Path, interpreter: Interpreter) -> PythonNeeds:
    installed = Installed(interpreter)
    needs = PythonNeeds([script], is_test=_only_defines_tests(_tree_of(script)))
    sources = [script]
    for source in sources:
        tree = _tree_of(source)
        needs.files += files_named(_strings_in(tree), script.parent)
        for module in [*_imports_in(tree), *(["pytest"] if needs.is_test else [])]:
            top = module.partition(".")[0]
            package = None if top in interpreter.standard else installed.provider_of(module)
            if sibling := _sibling(top, script.parent, known=bool(package) or top in interpreter.standard):
                needs.files.append(sibling)
                inside = walk_files(sibling) if sibling.is_dir() else [sibling]
                sources += [file for file in inside if file.suffix == ".py" and file.is_file() and file not in sources]
            elif package:
                needs.packages.append(package)
            elif top not in interpreter.standard and top not in sys.stdlib_module_names:
                needs.missing.append(top)
    unique = dict.fromkeys
    return PythonNeeds([*unique(needs.files)], [*unique(needs.packages)], [*unique(needs.missing)], needs.is_test)


def files_named(words: Iterable[str], folder: Path) -> list[Path]:
    """The words that name a file inside `folder`. Hidden files hold settings and secrets, and stay behind."""
    found = []
    for path in map(Path, dict.fromkeys(words)):
        with contextlib.suppress(OSError):
            hidden = any(part.startswith(".") for part in path.parts)
            if not hidden and not path.is_absolute() and (folder / path).is_file():
                found.append(folder / path)
    return found


def included_files(source: Path) -> list[Path]:
    """A C or C++ file, and its own headers."""
    files = [source]
    for file in files:
        names = _QUOTED_INCLUDE.findall(decode_text(file.read_bytes()))
        paths = [os.path.relpath(file.parent / name, source.parent) for name in names]
        files += [header for header in files_named(paths, source.parent) if header not in files]
    return files


def _sibling(name: str, folder: Path, *, known: bool) -> Path | None:
    """As for Python, a folder with no __init__.py counts only when nothing else has its name."""
    if (folder / name / "__init__.py").is_file():
        return folder / name
    if (folder / f"{name}.py").is_file():
        return folder / f"{name}.py"
    return folder / name if not known and (folder / name).is_dir() else None


def _tree_of(source: Path) -> ast.Module:
    data = source.read_bytes()
    with warnings.catch_warnings(action="ignore"):
        with contextlib.suppress(*_SYNTAX_ERRORS):
            return ast.parse(data)
        # It may be written for a newer Python than this one, so take the lines that import.
        statements = []
        for line in re.findall(r"^[ \t]*((?:import|from) [^\n(]*)", decode_text(data), re.MULTILINE):
            with contextlib.suppress(*_SYNTAX_ERRORS):
                statements += ast.parse(re.sub(r"import[\s\\]*$", "import *", line)).body
        return ast.Module(statements, [])


def _imports_in(tree: ast.Module) -> Iterator[str]:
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


def _strings_in(tree: ast.Module) -> list[str]:
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _only_defines_tests(tree: ast.Module) -> bool:
    """Run as a script, such a file would pass without trying anything."""
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    tests = {name for name in defined if name.startswith(("test", "Test"))}
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return bool(tests) and not used & {*tests, "__name__"}
