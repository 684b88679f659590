"""Write a first matrix for a repro, with comments that say what to change."""

import logging
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.interpreter import find_interpreter
from envdoctor.privacy.files import list_ignored
from envdoctor.privacy.redaction import MASK
from envdoctor.starter.script_needs import (
    InstalledPackage,
    choose_pins,
    find_included_files,
    find_named_files,
    find_python_needs,
)
from envdoctor.starter.yaml_text import escape_template, yaml_scalar, yaml_template
from envdoctor.util.fs import atomic_write, decode_text
from envdoctor.util.package_syntax import PIP
from envdoctor.util.platforms import host_architecture

log = logging.getLogger(__name__)

# Each axis doubles the cells.
MAX_PACKAGE_AXES = 5
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".C")
_JINJA_WORDS = ("true", "false", "none", "not", "self")
_FOOTER = """
# Once a failure is understood, record it, and only a change will be unexpected:
# expect:
#   - {when: {AXIS: VALUE}, outcome: crash, note: Why it happens., fix: What to do.}
"""


def write_starter(script: Path, out: Path | None = None, python: str | None = None) -> Path:
    """Write the matrix for a script or a project's folder, and return its path. No file is ever overwritten."""
    if not os.access(script, os.R_OK) or not (script.is_file() or script.is_dir()):
        raise EnvdoctorError(f'Cannot read "{script}". Name a project\'s folder, or a Python, shell, C or C++ file.')
    out = out or (script / "matrix.yaml" if script.is_dir() else script.with_suffix(".yaml"))
    if os.path.lexists(out):
        raise EnvdoctorError(f"{out} exists already. Remove it, or name another file with --out.")
    try:
        if script.is_dir():
            from envdoctor.starter.project.matrix import project_lines

            title, lines = script.resolve().name, project_lines(script.resolve(), out.parent.resolve())
        else:
            title = script.name
            lines = _matrix_lines(script.parent.resolve() / script.name, out.parent.resolve(), python)
            lines += _FOOTER.splitlines()
        header = ["# Run it with: envdoctor matrix run FILE", f"title: {yaml_scalar(title)}", ""]
        content = "\n".join([*header, *lines, ""]).encode()
        atomic_write(out, content)
    except OSError as error:
        raise EnvdoctorError(f"Cannot write a matrix for {script}: {error}.") from None
    except UnicodeEncodeError:
        raise EnvdoctorError(f"{str(script)!a} or a file that it needs has a name that is not UTF-8.") from None
    return out


def _matrix_lines(script: Path, matrix_folder: Path, python: str | None) -> list[str]:
    """Return the lines of the matrix for this kind of script. Its paths are relative to `matrix_folder`."""
    if script.suffix == ".c" or script.suffix in _CPP_SUFFIXES:
        return _c_lines(script, matrix_folder)
    text = decode_text(script.read_bytes())
    shebang = re.match(r"#! *(?:\S*/env +(?:-S +)?)?(?:\S*/)?(.+)", text)
    interpreter = shebang[1].strip() if shebang else ""
    if script.suffix == ".py" or interpreter.startswith("python"):
        return _python_lines(script, matrix_folder, python)
    if interpreter or script.suffix in (".sh", ".bash"):
        return _shell_lines(script, matrix_folder, text, interpreter or "bash")
    raise EnvdoctorError(f"Cannot tell how to run {script.name}. Name a .py, .sh, .c or .cpp file, or add a #! line.")


def _python_lines(script: Path, matrix_folder: Path, python: str | None) -> list[str]:
    """Return a matrix that compares the installed version of each imported package with the newest."""
    interpreter = find_interpreter(python)
    if interpreter is None or interpreter.version.startswith("2."):
        raise EnvdoctorError("No Python 3 was found. Name the repro's own with --python.")
    needs = find_python_needs(script, interpreter)
    major, minor, micro = interpreter.version.split(".", 2)
    varied = [package for package in needs.packages if not (package.folder or package.url)][:MAX_PACKAGE_AXES]
    fixed, conditional = [], []
    for package, tied_to in choose_pins(interpreter, needs.packages, varied).items():
        requirement = _write_requirement(package, matrix_folder)
        if package.folder or package.url or not tied_to:
            fixed.append(requirement)
            continue
        conditional.append(_write_conditional(requirement, tied_to))
        if package in needs.packages:
            fixed.append(package.name)
    if needs.is_test and "pytest" in needs.missing:
        fixed.append("pytest")
    lines = [
        f"# The newest {major}.{minor}.x; yours is {major}.{minor}.{micro}. To compare several, make it an axis.",
        f"python: {major}.{minor}",
    ]
    lines += _pip_lines(fixed, conditional)
    missing = ", ".join(name for name in needs.missing if name not in fixed)
    if missing:
        log.warning("Imported, but not installed for this Python, so left out: %s", missing)
        lines.append(f'# Imported but not installed, so add their packages under "pip" if they are needed: {missing}')
    command = "python -m pytest" if needs.is_test else "python"
    lines += _files_lines(needs.files, script, matrix_folder)
    lines += [*_run_lines(f"{command} {_shell_argument(script)}"), ""]
    if not varied:
        return [*lines, "# What varies. For example:", "# axes:", f"#   python: [{major}.{minor}, latest]"]
    lines += ['# Your version against the newest. List more, or try "discover: {last: 5}" for "values".', "axes:"]
    for package in varied:
        version = yaml_scalar(_public_version(package.version))
        lines.append(f"  {package.name}: {{pip: {package.name}, values: [{version}, latest]}}")
    return lines


def _pip_lines(fixed: list[str], conditional: list[str]) -> list[str]:
    lines = ["pip:"] if fixed or conditional else []
    if fixed:
        lines += ["  # The same in every cell.", *(f"  - {yaml_template(item)}" for item in fixed)]
    if conditional:
        lines.append("  # Your versions, in the cells that have your version of the package that they go with.")
        lines += [f"  - {yaml_scalar(item)}" for item in conditional]
    return lines


def _write_conditional(requirement: str, axes: list[InstalledPackage]) -> str:
    """Return a template that gives the requirement only where each axis has its installed version."""
    conditions = []
    for axis in axes:
        is_plain_name = axis.name.isidentifier() and axis.name not in _JINJA_WORDS
        variable = axis.name if is_plain_name else f"cell[{axis.name!r}]"
        conditions.append(f"{variable} == {_public_version(axis.version)!r}")
    return f"{{{{ {requirement!r} if {' and '.join(conditions)} }}}}"


def _c_lines(source: Path, matrix_folder: Path) -> list[str]:
    """Return a matrix that compares compilers and optimization levels."""
    name, compiler = ("gcc", "$CC") if source.suffix == ".c" else ("gxx", "$CXX")
    architecture = "aarch64" if host_architecture() == "aarch64" else "64"
    build = f"{compiler} {{{{ opt }}}} -g {escape_template(_shell_argument(source))} -o repro -lm -pthread"
    return [
        *_files_lines(find_included_files(source), source, matrix_folder),
        f'# {compiler} is the cell\'s compiler. For libraries, add a key such as "conda: [zlib]".',
        f"build: {yaml_scalar(build)}",
        *_run_lines("./repro"),
        "",
        "axes:",
        f"  {name}: {{conda: {name}_linux-{architecture}, values: [12, latest]}}",
        "  opt: [-O0, -O2]",
    ]


def _shell_lines(script: Path, matrix_folder: Path, text: str, interpreter: str) -> list[str]:
    """Return a matrix with no axes, and examples of some."""
    files = dict.fromkeys([script, *find_named_files(re.findall(r"[\w./+-]+", text), script.parent)])
    return [
        '# Name the programs that it calls with a key such as "conda: [jq]", or "apt: [jq]" under Docker.',
        *_files_lines(list(files), script, matrix_folder),
        *_run_lines(f"{interpreter} {_shell_argument(script)}"),
        "",
        "# What varies. For example:",
        "# axes:",
        "#   jq: {conda: jq, values: [1.6, latest]}",
        "#   locale: {env: LC_ALL, values: [C, C.UTF-8]}",
    ]


def _files_lines(files: Sequence[Path], script: Path, matrix_folder: Path) -> list[str]:
    paths = {
        str(file.relative_to(script.parent)): yaml_template(os.path.relpath(file, matrix_folder)) for file in files
    }
    # The user named only the script, so the rest is published only as far as it is needed and not ignored.
    ignored = list_ignored(
        script.parent, [name for name in paths if name != script.name and (script.parent / name).is_file()]
    )
    limits = {name: "needed" for name in paths if (script.parent / name).is_dir()} | dict.fromkeys(ignored, "never")
    paths |= {name: f"{{path: {paths[name]}, publish: {limit}}}" for name, limit in limits.items()}
    if limits or any("/" in name for name in paths):
        items = [f"  {yaml_template(name)}: {path}" for name, path in paths.items()]
    else:
        items = [f"  - {path}" for path in paths.values()]
    return ["# Copied to each cell's working folder.", "files:", *items]


def _run_lines(command: str) -> list[str]:
    return ["# Exit 0 means healthy.", f"run: {yaml_template(command)}"]


def _write_requirement(package: InstalledPackage, matrix_folder: Path) -> str:
    if package.folder:
        if not package.folder.exists():
            log.warning("%s came from %s, which is gone. Correct its path in the matrix.", package.name, package.folder)
        return f"./{os.path.relpath(package.folder, matrix_folder)}".replace("./../", "../", 1)
    if package.url:
        if MASK in package.url:
            log.warning("The address of %s has a secret. Put it back in place of %s.", package.name, MASK)
        return f"{package.name} @ {package.url}"
    return PIP.write_pin(package.name, _public_version(package.version))


def _public_version(version: str) -> str:
    """Remove the local part of a version such as 2.1.0+cpu, which no public index has."""
    return version.partition("+")[0]


def _shell_argument(script: Path) -> str:
    return shlex.quote(f"./{script.name}" if script.name.startswith("-") else script.name)
