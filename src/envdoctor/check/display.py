"""Print the answers of `check`. Results may come from anyone, so control codes are removed from every string."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import msgspec

from envdoctor.check.run import MatrixCheck, get_overall_answer
from envdoctor.util.terminal import Styler, make_styler, write_lines
from envdoctor.util.text import one_line, strip_control_codes

_HEADINGS = {
    "ok": ("✓ ok", "bold green"),
    "broken": ("✕ broken", "bold red"),
    "depends": ("? depends", "bold yellow"),
    "unknown": ("? unknown", "bold yellow"),
    "matched": ("✕ known failure", "bold red"),
}


def print_json(checks: Sequence[MatrixCheck], stream: TextIO) -> None:
    """Print the most urgent answer as JSON. For a site, add all the answers under `matrices`."""
    document = msgspec.to_builtins(get_overall_answer(checks))
    if len(checks) > 1:
        document["matrices"] = [msgspec.to_builtins(check.answer) for check in checks]
    print(json.dumps(_strip_all_control_codes(document), indent=2), file=stream)


def _strip_all_control_codes(data: Any) -> Any:
    if isinstance(data, dict):
        return {strip_control_codes(key): _strip_all_control_codes(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_strip_all_control_codes(item) for item in data]
    if isinstance(data, str):
        return strip_control_codes(data)
    return data


def print_checks(checks: Sequence[MatrixCheck], stream: TextIO) -> None:
    """Print the answer for each matrix that is relevant to the user, and the names of the others."""
    style = make_styler(stream)
    blocks = []
    others = []
    for check in checks:
        if check.is_relevant or len(checks) == 1:
            blocks.append("\n".join(_format_check(check, style)))
        else:
            others.append(one_line(check.results.name))
    if others:
        blocks.append(f"Nothing that was read concerns {', '.join(others)}. Check a matrix alone to see what it needs.")
    write_lines(["\n\n".join(blocks)], stream)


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
