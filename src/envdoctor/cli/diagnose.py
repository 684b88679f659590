"""`envdoctor diagnose`: find and prove why a command fails, with a side on which it passes or without."""

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path

from envdoctor.cli.flags import add_flags, make_run_options, scalar_type
from envdoctor.errors import EnvdoctorError

_EPILOG = """\
a SIDE is one of:
  .venv, /usr/bin/python3   an environment's folder or interpreter
  here                      this machine: the Python on PATH, its packages, the variables and the settings
  freeze.txt, uv.lock, -    a listing or a lock file, also from a pipe
  git:HEAD~1                the project's lock file at a revision; git:REV:PATH names the file
  mine.json                 what `envdoctor snapshot` wrote on another machine
  image:NAME                a Docker image
  2023-06-01                (--good only) the bad side's packages as they were on that date

examples:
  envdoctor diagnose -- python app.py
  envdoctor diagnose --good git:HEAD -- pytest
  envdoctor diagnose --good colleague-freeze.txt --bad .venv -- pytest -x

exit codes: 0 found, 1 it passes or both sides are alike, 2 bad usage, 3 not found or inconclusive, 130 interrupted"""


def add_diagnose_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.usage = "%(prog)s [--good SIDE] [--bad SIDE] [options] -- COMMAND …"
    parser.epilog = _EPILOG
    for end, verb in (("good", "passes (default: search for that)"), ("bad", "fails (default: here)")):
        parser.add_argument(f"--{end}", metavar="SIDE", help=f"where the command {verb}")
        parser.add_argument(f"--{end}-python", metavar="V", help=f"the {end} side's Python, for a listing or a date")
        parser.add_argument(
            f"--{end}-env",
            metavar="K=V",
            type=_parse_variable,
            action="append",
            default=[],
            help=f"add a variable to the {end} side",
        )
    for flag, help_text in (
        ("--timeout", "the time limit for one run of the command (default: 10m)"),
        ("--budget", "with no --good: start no new trial of the search after this long (default: 10m)"),
    ):
        parser.add_argument(flag, metavar="TIME", type=scalar_type("duration"), default=600, help=help_text)
    parser.add_argument(
        "--known",
        metavar="SOURCE",
        action="append",
        default=[],
        help="with no --good: first try the fixes of a matrix's results, from a file, a folder or a URL",
    )
    parser.add_argument(
        "--measure",
        metavar="REGEX",
        type=scalar_type("capturing_pattern"),
        help="search for a changed value, not a failure; the first group finds it in the output",
    )
    parser.add_argument(
        "--tolerance",
        metavar="T",
        type=scalar_type("tolerance"),
        help="how far that value may move, such as 5x, 2%% or 1e-9 (default: not at all)",
    )
    add_flags(
        parser,
        "--engine --out --jobs --repeat --json --no-download --verbose",
        engine="auto (the default) is Docker if it is running, unless a side is on this machine and none is an image",
        out="write the report in DIR/diagnosis (default: .envdoctor)",
        jobs="how many trials run in parallel (default: the number of cores)",
        repeat="believe a pass only after N runs, for a rare failure",
        no_download="pull no image; package indexes are still used",
    )
    parser.set_defaults(out=None)


def handle_diagnose(args: argparse.Namespace) -> int:
    """Diagnose, print the answer, and write the report."""
    from envdoctor.cli.outputs import print_json
    from envdoctor.doctor.diagnosis import EXIT_CODES
    from envdoctor.doctor.output.folder import DEFAULT_OUT, ReportFolder
    from envdoctor.doctor.output.page import format_report
    from envdoctor.doctor.output.terminal import print_diagnosis, print_suspects
    from envdoctor.doctor.question import Question
    from envdoctor.doctor.run import DiagnosisInterrupted, diagnose
    from envdoctor.matrix.recipe import MeasureSpec

    if args.tolerance and not args.measure:
        raise EnvdoctorError("--tolerance needs --measure.")
    question = Question(
        good=args.good,
        bad="here" if args.bad is None else args.bad,
        command=_join_command(args.after_dashes),
        good_python=args.good_python,
        bad_python=args.bad_python,
        good_env=dict(args.good_env),
        bad_env=dict(args.bad_env),
        timeout=args.timeout,
        measure=MeasureSpec(args.measure, args.tolerance) if args.measure else None,
        budget=args.budget,
        known=tuple(args.known),
    )
    out = Path(args.out or DEFAULT_OUT)
    report = ReportFolder(out)
    stream = sys.stderr if args.json else sys.stdout
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        diagnosis = diagnose(question, make_run_options(args))
    except DiagnosisInterrupted as interruption:
        print_suspects(interruption.suspects, stream)
        raise
    print_diagnosis(diagnosis, stream)
    if args.json:
        print_json(diagnosis.summarize())
    page = report.write(format_report(diagnosis, out)) / "index.html"
    print(f"\nReport: {page}", file=stream)
    return EXIT_CODES[diagnosis.conclusion.verdict]


def _join_command(words: list[str]) -> str:
    """Return the command as a line for the shell. One word, such as "make && make test", already is one."""
    if not "".join(words).strip():
        raise EnvdoctorError("Give the command after --, as in: envdoctor diagnose -- pytest -x")
    if len(words) == 1 and not os.path.exists(words[0]):  # noqa: PTH110 (Path.exists raises for a long text)
        return words[0]
    return shlex.join(words)


def _parse_variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier() and name.isascii()):
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=VALUE, such as TZ=UTC')
    return name, value
