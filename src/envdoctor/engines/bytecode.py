"""The shell line that gives installed packages their bytecode, as pip and conda do.

A program that must first compile its modules has another heap, so a memory bug can show differently.
"""

from pathlib import Path

_VARIABLE = "ENVDOCTOR_COMPILE"
_WITHOUT_CACHE = "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('purelib'), quiet=2)"
# It works alone, as in a Dockerfile. With `compile_variables` it uses the cache.
COMPILE = f'python -I -W ignore -c "${{{_VARIABLE}:-{_WITHOUT_CACHE}}}" || true'


def compile_variables(cache_folder: str) -> dict[str, str]:
    """Return the variables that make COMPILE keep each package's bytecode in a folder, and reuse it."""
    program = Path(__file__).with_name("bytecode_program.py").read_text(encoding="utf-8")
    return {_VARIABLE: f"{program}\ncompile_site_packages({cache_folder!r})"}
