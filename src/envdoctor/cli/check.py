"""`envdoctor check`: compare this machine, or pasted text, with measured results."""

import argparse
import sys
from pathlib import Path

from envdoctor.check import display
from envdoctor.check.pasted.text import MAX_CHARACTERS
from envdoctor.check.readers.machine import MachineReader
from envdoctor.check.readers.paste import PasteReader
from envdoctor.check.readers.probes import Prober
from envdoctor.check.run import check_matrices, get_overall_answer, name_source
from envdoctor.check.sources import load_results
from envdoctor.errors import EnvdoctorError
from envdoctor.util.fs import decode_text
from envdoctor.util.text import strip_control_codes

EXIT_CODES = {"ok": 0, "broken": 1, "depends": 3, "unknown": 3}


def handle_check(args: argparse.Namespace) -> int:
    """Print the verdict for each matrix, and return the exit code of the overall verdict."""
    try:
        sources = load_results(args.source)
        reader = MachineReader(args.python) if args.paste is None else PasteReader(_read_paste(args.paste))
        checks = check_matrices(
            sources, reader, dict(args.settings), Prober(allowed=args.run_probes, python=args.python)
        )
    except EnvdoctorError as error:
        # A message may quote text from the results or from a server.
        raise EnvdoctorError(strip_control_codes(str(error))) from None
    checks = [name_source(check, args.source, args.python) for check in checks]
    if args.json:
        display.print_json(checks, sys.stdout)
    else:
        display.print_checks(checks, sys.stdout)
    return EXIT_CODES[get_overall_answer(checks).verdict]


def _read_paste(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            # Read just enough to notice, in any encoding, that the text is over the limit.
            return decode_text(file.read(4 * MAX_CHARACTERS + 8))
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {name}: {error.strerror}. --paste takes a file, or - for stdin.") from None
