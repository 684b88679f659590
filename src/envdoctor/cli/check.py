"""`envdoctor check`: compare this machine, or pasted text, with measured results."""

import argparse
import sys
from pathlib import Path

from envdoctor.cli.flags import add_flags, add_python_flag
from envdoctor.errors import EnvdoctorError

EXIT_CODES = {"ok": 0, "broken": 1, "depends": 3, "unknown": 3}
_EPILOG = """examples:
  envdoctor check reports/jinja2-markupsafe
  envdoctor check https://example.org/reports/ --python .venv/bin/python
  envdoctor check reports/tesseract --run-probes --set model=tessdata
  pip freeze | envdoctor check reports --paste -

exit codes: 0 ok, 1 broken, 2 bad usage or file, 3 unknown, or it depends on an axis that was not read
"""


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments and help text."""
    parser.epilog = _EPILOG
    help_text = "a results.json, the folder of a matrix's report or of a site, or the URL of one"
    parser.add_argument("source", metavar="SOURCE", help=help_text)
    parser.add_argument(
        "--set",
        metavar="AXIS=VALUE",
        dest="settings",
        type=_parse_setting,
        action="append",
        default=[],
        help="your value for an axis, in place of the detected one; can be repeated",
    )
    source = parser.add_mutually_exclusive_group()
    add_python_flag(source)
    help_text = "check this text, not this machine: a listing, a lock file, a log or a bug report; - is stdin"
    source.add_argument("--paste", metavar="FILE", help=help_text)
    parser.add_argument("--run-probes", action="store_true", help="run the results' probe commands without asking")
    add_flags(parser, "--json --verbose")


def handle_check(args: argparse.Namespace) -> int:
    """Print the verdict for each matrix, and return the exit code of the overall verdict."""
    from envdoctor.check import display
    from envdoctor.check.readers.machine import MachineReader
    from envdoctor.check.readers.paste import PasteReader
    from envdoctor.check.readers.probes import Prober
    from envdoctor.check.run import check_matrices, get_overall_answer, name_source
    from envdoctor.check.sources import load_results
    from envdoctor.util.text import strip_control_codes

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


def _parse_setting(text: str) -> tuple[str, str]:
    axis, _, value = text.partition("=")
    if not (axis.strip() and value.strip()):
        raise argparse.ArgumentTypeError(f"write AXIS=VALUE, not {text!r}")
    return axis.strip(), value.strip()


def _read_paste(name: str) -> str:
    from envdoctor.check.pasted.text import MAX_CHARACTERS
    from envdoctor.util.fs import decode_text

    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            # Read just enough to notice, in any encoding, that the text is over the limit.
            return decode_text(file.read(4 * MAX_CHARACTERS + 8))
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {name}: {error.strerror}. --paste takes a file, or - for stdin.") from None
