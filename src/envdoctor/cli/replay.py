import argparse
import logging

from envdoctor.cli.flags import add_flags, completes_paths, run_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    completes_paths(
        parser.add_argument("results", metavar="RESULTS", help="a results.json, a file under runs/, or their folder")
    )
    parser.add_argument("cell", metavar="CELL", nargs="?", default="", help="its id")
    add_flags(parser, "--engine --repeat --refresh --no-download --json")
    parser.epilog = """\
This runs the commands stored in RESULTS: replay only results that you trust as you would a matrix.

example:
  envdoctor matrix replay reports/tesseract/results.json tesseract=4.1.1,model=system

exit codes: 0 the stored outcome again, 1 another one, 2 bad usage or file, 3 could not measure"""


def run(args: argparse.Namespace) -> int:
    from envdoctor.cli.outputs import print_json
    from envdoctor.results.document import read_results
    from envdoctor.runner.replay import replay
    from envdoctor.util.text import strip_control_codes

    done = replay(read_results(args.results), args.cell, run_options(args), lambda line: log.info("%s", line))
    then, now = done.stored, done.measured.result
    same = (then.outcome, then.signature) == (now.outcome, now.signature)
    if args.json:
        print_json({"cell": now, "same": same, "not_restored": done.not_restored})
    else:
        lines = done.measured.logs[str(now.attempts[0].log)].splitlines()[-20:]
        lines += [
            f"{when}: {cell.outcome}  {cell.summary}"
            for when, cell in ((f"Stored {then.measured}", then), ("Now", now))
        ]
        lines += [f"Not restored: {difference}" for difference in done.not_restored]
        print("\n".join(map(strip_control_codes, lines)))
    return 3 if not now.outcome.measured else 0 if same else 1
