"""Write the commands that `matrix shell` runs: the build step first, and a command under gdb."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from envdoctor.engines.build import SYSTEM_PATH
from envdoctor.matrix.recipe import Recipe

# An engine sets this variable to the prefix that has gdb.
GDB_VARIABLE = "ENVDOCTOR_GDB"
_BASH = ("bash", "-eo", "pipefail", "-c")
# The cell's variables, such as LD_PRELOAD and PYTHONPATH, must reach the command but not gdb and its own Python.
_START_GDB = f"""\
prefix=${GDB_VARIABLE} folder=$(mktemp -d)
unset {GDB_VARIABLE}
printf %s "$1" > "$folder/start.py"
shift
{{ echo 'unset $(compgen -e) 2>/dev/null'; export -p; printf '%q ' exec "$@"; }} > "$folder/command"
exec env -i PATH={SYSTEM_PATH} HOME="$folder" TERM="${{TERM:-dumb}}" LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 \\
  "$prefix/bin/gdb" -q -nx -x "$folder/start.py" --args "$BASH" "$folder/command"
"""


def after_build(build: str, command: Sequence[str], *, keep_going: bool) -> list[str]:
    """Return a command that runs the build step, and then `command`. With `keep_going`, also if the build fails."""
    stop = "" if keep_going else 'exit "$code"; '
    failed = f'{{ code=$?; echo "The build failed with exit code $code." >&2; {stop}}}'
    return ["bash", "-c", f'{shlex.join([*_BASH, build])} </dev/null || {failed}; exec "$@"', "bash", *command]


def under_gdb(recipe: Recipe, command: Sequence[str]) -> list[str]:
    """Return a command that runs `command`, or else the recipe's `run`, in gdb until a process crashes."""
    program = Path(__file__).with_name("gdb_program.py").read_text(encoding="utf-8")
    program += f"\nstart({list(recipe.ignore_crashes)!r})\n"
    words = command or [*_BASH, f"exec </dev/null; {recipe.run}"]
    return ["bash", "-c", _START_GDB, "bash", program, *words]
