"""`envdoctor check`: compare this machine, or pasted text, with measured results.

Results may come from anyone, so control codes are removed from every string that is printed.
"""

import argparse
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from envdoctor.check.pasted.text import MAX_CHARACTERS
from envdoctor.check.readers.machine import MachineReader
from envdoctor.check.readers.paste import PasteReader
from envdoctor.check.run import MatrixCheck, check_matrices, get_overall_answer
from envdoctor.check.sources import load_results
from envdoctor.errors import EnvdoctorError
from envdoctor.privacy.redaction import clean_urls
from envdoctor.util.fs import decode_text
from envdoctor.util.text import Styler, make_styler, one_line, strip_control_codes, write_lines

EXIT_CODES = {"ok": 0, "broken": 1, "depends": 3, "unknown": 3}
_HEADINGS = {
    "ok": ("✓ ok", "bold green"),
    "broken": ("✕ broken", "bold red"),
    "depends": ("? depends", "bold yellow"),
    "unknown": ("? unknown", "bold yellow"),
    "matched": ("✕ known failure", "bold red"),
}


def handle_check(args: argparse.Namespace) -> int:
    """Print the verdict for each matrix, and return the exit code of the overall verdict."""
    sources = load_results(args.source)
    reader: MachineReader | PasteReader
    if args.paste is None:
        reader = MachineReader(args.python, run_probes=args.run_probes)
    else:
        reader = PasteReader(_read_paste(args.paste))
    arguments = shlex.join([clean_urls(args.source), *(["--bad", args.python] if args.python else [])])
    checks = check_matrices(sources, reader, dict(args.settings), arguments)
    overall = get_overall_answer(checks)
    if args.json:
        document = msgspec.to_builtins(overall)
        if len(checks) > 1:
            document["matrices"] = [msgspec.to_builtins(check.answer) for check in checks]
        print(json.dumps(_strip_all_control_codes(document), indent=2))
    else:
        _print_checks(checks)
    return EXIT_CODES[overall.verdict]


def _read_paste(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            # Read just enough to notice, in any encoding, that the text is over the limit.
            return decode_text(file.read(4 * MAX_CHARACTERS + 8))
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {name}: {error.strerror}. --paste takes a file, or - for stdin.") from None


def _strip_all_control_codes(data: Any) -> Any:
    if isinstance(data, dict):
        return {strip_control_codes(key): _strip_all_control_codes(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_strip_all_control_codes(item) for item in data]
    if isinstance(data, str):
        return strip_control_codes(data)
    return data


def _print_checks(checks: Sequence[MatrixCheck]) -> None:
    """Print the answer for each matrix that is relevant to the user, and the names of the others."""
    style = make_styler(sys.stdout)
    blocks = []
    others = []
    for check in checks:
        if check.is_relevant or len(checks) == 1:
            blocks.append("\n".join(_format_check(check, style)))
        else:
            others.append(one_line(check.results.name))
    if others:
        blocks.append(f"Nothing that was read concerns {', '.join(others)}. Check a matrix alone to see what it needs.")
    write_lines(["\n\n".join(blocks)], sys.stdout)


def _format_check(check: MatrixCheck, style: Styler) -> Iterator[str]:
    """Yield the lines to print for one matrix."""
    results, answer = check.results, check.answer
    title = f"{results.name}: {results.title}" if results.title else results.name
    yield f"{style(title, 'bold')} (measured {results.started[:10]})"
    values = [one_line(f"{axis} {value}") for axis, value in answer.values.items()]
    yield "Read: " + (", ".join(values) or "no axis")
    yield ""
    heading = _HEADINGS["matched" if answer.matched else answer.verdict]
    yield f"{style(*heading)}: {one_line(answer.text[0])}"
    for sentence in answer.text[1:]:
        yield f"  {one_line(sentence)}"
    if answer.diagnose:
        yield f"    {strip_control_codes(answer.diagnose)}"
    if answer.finding and answer.finding.link:
        yield f"  {one_line(answer.finding.link)}"
    options = []
    for axis in results.axes:
        if axis not in answer.values and axis != "as_of":
            options.append(f"--set {shlex.quote(one_line(axis))}=VALUE")
    if options and answer.verdict in ("depends", "unknown"):
        yield "  Name what you have with " + " ".join(options)
    for position, fix in enumerate(answer.fixes):
        label = f"{style('Or:', 'bold')} " if position else f"\n{style('Fix:', 'bold')}"
        yield f"{label} {one_line(fix.text)}"
        if fix.command:
            yield f"     {strip_control_codes(fix.command)}"
