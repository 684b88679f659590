"""`envdoctor diagnose`: find and prove why a command fails, with a side on which it passes or without."""

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path

from envdoctor.cli.common import make_run_options, print_json
from envdoctor.doctor.diagnosis import EXIT_CODES
from envdoctor.doctor.model import Question
from envdoctor.doctor.output.report import DEFAULT_OUT, ReportFolder, format_report
from envdoctor.doctor.output.wording import print_diagnosis, print_suspects
from envdoctor.doctor.run import DiagnosisInterrupted, diagnose
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.recipe import MeasureSpec


def handle_diagnose(args: argparse.Namespace) -> int:
    """Diagnose, print the answer, and write the report."""
    if args.tolerance and not args.measure:
        raise EnvdoctorError("--tolerance needs --measure.")
    question = Question(
        good=args.good,
        bad=args.bad,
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
