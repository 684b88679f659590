"""A first matrix for a repro, with comments that say what to change."""

import json
import logging
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.host.distributions import InstalledPackage
from envdoctor.host.interpreter import find_interpreter
from envdoctor.starter.script_needs import files_named, included_files, python_needs
from envdoctor.util.fs import decode_text
from envdoctor.util.platforms import host_architecture

log = logging.getLogger(__name__)

# Each axis doubles the cells.
MAX_PACKAGE_AXES = 5
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".C")
_AFTERWORD = """
# Once a failure is understood, record it, and only a change will be unexpected:
# expect:
#   - {when: {AXIS: VALUE}, outcome: crash, note: Why it happens., fix: What to do.}
"""


def write_starter(script: Path, out: Path | None = None, python: str | None = None) -> Path:
    """Returns the new file: `out`, or the script's name with .yaml. It never overwrites one."""
    if not os.access(script, os.R_OK) or not script.is_file():
        raise EnvdoctorError(f'Cannot read "{script}". Name the repro: a Python, shell, C or C++ file.')
    out = out or script.with_suffix(".yaml")
    try:
        lines = _matrix_for(script.parent.resolve() / script.name, out.parent.resolve(), python)
        text = "\n".join(["# Run it with: envdoctor matrix run FILE", f"title: {_scalar(script.name)}", "", *lines])
        content = f"{text}\n{_AFTERWORD}".encode()
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            file.write(content)
    except FileExistsError as error:
        raise EnvdoctorError(f"{error.filename} exists already. Remove it, or name another file with --out.") from None
    except OSError as error:
        raise EnvdoctorError(f"Cannot write a matrix for {script}: {error}.") from None
    except UnicodeEncodeError:
        raise EnvdoctorError(f"{str(script)!a} or a file that it needs has a name that is not UTF-8.") from None
    return out


def _matrix_for(script: Path, home: Path, python: str | None) -> list[str]:
    """`home` is the matrix's folder, which its paths start from."""
    if script.suffix == ".c" or script.suffix in _CPP_SUFFIXES:
        return _compiled(script, home)
    text = decode_text(script.read_bytes())
    shebang = re.match(r"#! *(?:\S*/env +(?:-S +)?)?(?:\S*/)?(.+)", text)
    interpreter = shebang[1].strip() if shebang else ""
    if script.suffix == ".py" or interpreter.startswith("python"):
        return _python(script, home, python)
    if interpreter or script.suffix in (".sh", ".bash"):
        return _shell(script, home, text, interpreter or "bash")
    raise EnvdoctorError(f"Cannot tell how to run {script.name}. Name a .py, .sh, .c or .cpp file, or add a #! line.")


def _python(script: Path, home: Path, python: str | None) -> list[str]:
    interpreter = find_interpreter(python)
    if interpreter is None or interpreter.version.startswith("2."):
        raise EnvdoctorError("No Python 3 was found. Name the repro's own with --python.")
    needs = python_needs(script, interpreter)
    major, minor, micro = interpreter.version.split(".", 2)
    varied = [package for package in needs.packages if not (package.folder or package.url)][:MAX_PACKAGE_AXES]
    fixed = [_requirement(package, home) for package in needs.packages if package not in varied]
    fixed += ["pytest"] if needs.is_test and "pytest" in needs.missing else []
    lines = [
        f"# The newest {major}.{minor}.x; yours is {major}.{minor}.{micro}. To compare several, make it an axis.",
        f"python: {major}.{minor}",
    ]
    if fixed:
        lines += ["# The same in every cell.", "pip:", *(f"  - {_template(item)}" for item in fixed)]
    if missing := ", ".join(name for name in needs.missing if name not in fixed):
        log.warning("Imported, but not installed for this Python, so left out: %s", missing)
        lines.append(f'# Imported but not installed, so add their packages under "pip" if they are needed: {missing}')
    command = "python -m pytest" if needs.is_test else "python"
    lines += [*_files(needs.files, script, home), *_run(f"{command} {_argument(script)}"), ""]
    if not varied:
        return [*lines, "# What varies. For example:", "# axes:", f"#   python: [{major}.{minor}, latest]"]
    lines += ['# Your version against the newest. List more, or try "discover: {last: 5}" for "values".', "axes:"]
    return lines + [
        f"  {package.name}: {{pip: {package.name}, values: [{_scalar(_public(package.version))}, latest]}}"
        for package in varied
    ]


def _compiled(source: Path, home: Path) -> list[str]:
    name, compiler = ("gcc", "$CC") if source.suffix == ".c" else ("gxx", "$CXX")
    architecture = "aarch64" if host_architecture() == "aarch64" else "64"
    build = f"{compiler} {{{{ opt }}}} -g {_literal(_argument(source))} -o repro -lm -pthread"
    return [
        *_files(included_files(source), source, home),
        f'# {compiler} is the cell\'s compiler. For libraries, add a key such as "conda: [zlib]".',
        f"build: {_scalar(build)}",
        *_run("./repro"),
        "",
        "axes:",
        f"  {name}: {{conda: {name}_linux-{architecture}, values: [12, latest]}}",
        "  opt: [-O0, -O2]",
    ]


def _shell(script: Path, home: Path, text: str, interpreter: str) -> list[str]:
    files = dict.fromkeys([script, *files_named(re.findall(r"[\w./+-]+", text), script.parent)])
    return [
        '# Name the programs that it calls with a key such as "conda: [jq]", or "apt: [jq]" under Docker.',
        *_files(list(files), script, home),
        *_run(f"{interpreter} {_argument(script)}"),
        "",
        "# What varies. For example:",
        "# axes:",
        "#   jq: {conda: jq, values: [1.6, latest]}",
        "#   locale: {env: LC_ALL, values: [C, C.UTF-8]}",
    ]


def _files(files: Sequence[Path], script: Path, home: Path) -> list[str]:
    paths = {str(file.relative_to(script.parent)): _template(os.path.relpath(file, home)) for file in files}
    nested = any("/" in name for name in paths)
    items = [f"  {_template(name)}: {path}" if nested else f"  - {path}" for name, path in paths.items()]
    return ["# Copied to each cell's working folder. Small ones are stored with the results, too.", "files:", *items]


def _run(command: str) -> list[str]:
    return ["# Exit 0 means healthy.", f"run: {_template(command)}"]


def _requirement(package: InstalledPackage, home: Path) -> str:
    if package.folder:
        return f"./{os.path.relpath(package.folder, home)}".replace("./../", "../", 1)
    return f"{package.name} @ {package.url}" if package.url else f"{package.name}=={_public(package.version)}"


def _public(version: str) -> str:
    """No public index has a local version such as 2.1.0+cpu."""
    return version.partition("+")[0]


def _argument(script: Path) -> str:
    return shlex.quote(f"./{script.name}" if script.name.startswith("-") else script.name)


def _literal(text: str) -> str:
    return text.replace("{{", '{{ "{{" }}')


def _template(text: str) -> str:
    return _scalar(_literal(text))


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w.$/]([\w.$/=+ -]*[\w./])?", text) else json.dumps(text, ensure_ascii=False)
