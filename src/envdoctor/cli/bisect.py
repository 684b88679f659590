import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from envdoctor.cli.flags import add_file, add_flags, run_options

if TYPE_CHECKING:
    from envdoctor.analysis.bisection import Bisection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--axis", metavar="NAME", required=True, help="the axis to search; --only fixes the others")
    add_flags(parser, "--only --engine --repeat --refresh --no-download --out --jobs --json")
    parser.epilog = """\
example:
  envdoctor matrix bisect jinja2-markupsafe.yaml --axis markupsafe --only jinja2=2.11.3

exit codes: 0 found, 1 both ends behave alike, 2 bad usage or file, 3 too few values could be judged"""


def run(args: argparse.Namespace) -> int:
    from envdoctor.cli.outputs import print_json
    from envdoctor.cli.progress import show_progress
    from envdoctor.matrix.load import load
    from envdoctor.runner.bisect import bisect
    from envdoctor.util.text import strip_control_codes

    matrix = load(args.file)
    with show_progress() as listener:
        found = bisect(matrix, args.axis, run_options(args), listener)
    if args.json:
        fields = {name: getattr(found, name) for name in ("before", "after", "skipped", "runs", "between")}
        print_json({"axis": args.axis, **fields})
    else:
        print("\n".join(map(strip_control_codes, _sentences(found, args.axis))))
    return 0 if found.after else 1 if found.runs - len(found.skipped) > 1 else 3


def _sentences(found: "Bisection", axis: str) -> Iterator[str]:
    from envdoctor.analysis.lock_diff import diff_locks

    if found.before is None:
        yield f"No value of {axis} could be judged."
    elif found.after is None:
        yield f"No change: {axis} gives {found.cells[found.before].outcome} at both ends of what could be judged."
    else:
        before, after = found.cells[found.before], found.cells[found.after]
        yield f"The outcome changes between {axis} {found.before} and {found.after}."
        for value, cell in ((found.before, before), (found.after, after)):
            yield f"  {value}: {cell.outcome}{f' ({cell.summary})' if cell.summary else ''}"
        if changes := diff_locks(before.lock, after.lock):
            yield "Packages that differ: " + ", ".join(
                f"{name} {old or 'absent'} → {new or 'absent'}" for name, (old, new) in changes.items()
            )
        if found.between:
            yield f"It may be at any of these, which could not be judged: {', '.join(found.between)}."
    yield f"{found.runs} cells were run{f'; skipped: {joined}' if (joined := ', '.join(found.skipped)) else ''}."
