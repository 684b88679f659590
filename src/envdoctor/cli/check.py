"""`envdoctor check`: judge this machine, or pasted text, against measured results."""

import argparse
import sys
from pathlib import Path

from envdoctor.errors import EnvdoctorError

EXIT_CODES = {"ok": 0, "broken": 1, "depends": 3, "unknown": 3}
_EPILOG = """examples:
  envdoctor check reports/jinja2-markupsafe
  envdoctor check https://example.org/reports/ --python .venv/bin/python
  envdoctor check reports/tesseract --run-probes --set model=tessdata
  pip freeze | envdoctor check reports --paste -

exit codes: 0 measured, and it passes; 1 a known failure; 2 bad usage or a bad file;
3 not measured, or it depends on an axis that was not read
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "source", metavar="SOURCE", help="a results.json, a matrix's report folder, a site's root, or the URL of one"
    )
    parser.add_argument(
        "--set",
        metavar="AXIS=VALUE",
        dest="settings",
        type=_setting,
        action="append",
        default=[],
        help="what you have for an axis, in place of what is read",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--python", metavar="PATH", help="whose packages to read (default: the python on PATH)")
    what.add_argument(
        "--paste", metavar="FILE", help="judge this text, not this machine: versions, a report, a stack; - is stdin"
    )
    parser.add_argument("--run-probes", action="store_true", help="run the results' probe commands without asking")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")


def run(args: argparse.Namespace) -> int:
    from envdoctor.check import display
    from envdoctor.check.readers.machine import MachineReader
    from envdoctor.check.readers.paste import PasteReader
    from envdoctor.check.readers.probes import Prober
    from envdoctor.check.run import check, overall
    from envdoctor.check.sources import load
    from envdoctor.util.text import strip_control_codes

    try:
        sources = load(args.source)
        reader = MachineReader(args.python) if args.paste is None else PasteReader(_pasted(args.paste))
        checkups = check(sources, reader, dict(args.settings), Prober(allowed=args.run_probes, python=args.python))
    except EnvdoctorError as error:
        # Messages quote the results and the server.
        raise EnvdoctorError(strip_control_codes(str(error))) from None
    (display.print_json if args.json else display.print_checkups)(checkups, sys.stdout)
    return EXIT_CODES[overall(checkups).verdict]


def _setting(text: str) -> tuple[str, str]:
    axis, _, value = text.partition("=")
    if not (axis.strip() and value.strip()):
        raise argparse.ArgumentTypeError(f"write AXIS=VALUE, not {text!r}")
    return axis.strip(), value.strip()


def _pasted(name: str) -> str:
    from envdoctor.check.pasted.text import MAX_CHARACTERS
    from envdoctor.util.fs import decode_text

    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            # Enough to hold one character too many in any encoding.
            return decode_text(file.read(4 * MAX_CHARACTERS + 8))
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {name}: {error.strerror}. --paste takes a file, or - for stdin.") from None
