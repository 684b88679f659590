"""Answers as they are printed. Every string may come from a stranger's results, so none keeps its escapes."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import msgspec

from envdoctor.check.run import MatrixCheck, overall
from envdoctor.util.text import one_line, strip_control_codes

_HEADINGS = {
    "ok": ("✓ ok", "32"),
    "broken": ("✕ broken", "31"),
    "depends": ("? depends", "33"),
    "unknown": ("? unknown", "33"),
}


def print_json(checkups: Sequence[MatrixCheck], stream: TextIO) -> None:
    """The most pressing answer, and for a site all of them under `matrices`."""
    answers = [msgspec.to_builtins(checkup.answer) for checkup in checkups]
    document = msgspec.to_builtins(overall(checkups)) | ({"matrices": answers} if len(answers) > 1 else {})
    print(json.dumps(_printable(document), indent=2), file=stream)


def _printable(data: Any) -> Any:
    if isinstance(data, dict):
        return {strip_control_codes(key): _printable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_printable(item) for item in data]
    return strip_control_codes(data) if isinstance(data, str) else data


def print_checkups(checkups: Sequence[MatrixCheck], stream: TextIO) -> None:
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    told = [checkup for checkup in checkups if checkup.concerned or len(checkups) == 1]
    blocks = ["\n".join(_lines(checkup, colour)) for checkup in told]
    if others := [one_line(checkup.results.name) for checkup in checkups[len(told) :]]:
        blocks.append(f"Nothing that was read concerns {', '.join(others)}. Check a matrix alone to see what it needs.")
    encoding = stream.encoding or "utf-8"
    print("\n\n".join(blocks).encode(encoding, "replace").decode(encoding), file=stream)


def _lines(checkup: MatrixCheck, colour: bool) -> Iterator[str]:
    def bold(text: str, code: str = "1") -> str:
        return f"\x1b[1;{code}m{text}\x1b[0m" if colour else text

    results, answer = checkup.results, checkup.answer
    title = f"{results.name}: {results.title}" if results.title else results.name
    yield f"{bold(one_line(title))} (measured {results.started[:10]})"
    yield "Read: " + (", ".join(one_line(f"{axis} {value}") for axis, value in answer.values.items()) or "no axis")
    yield ""
    yield f"{bold(*_HEADINGS[answer.verdict])}: {one_line(answer.text[0])}"
    yield from (f"  {one_line(sentence)}" for sentence in answer.text[1:])
    if answer.finding and answer.finding.link:
        yield f"  {one_line(answer.finding.link)}"
    unread = [axis for axis in results.axes if axis not in answer.values and axis != "as_of"]
    if unread and answer.verdict in ("depends", "unknown"):
        yield "  Name what you have with " + " ".join(f"--set {shlex.quote(one_line(axis))}=VALUE" for axis in unread)
    for position, fix in enumerate(answer.fixes):
        yield f"\n{bold('Fix:')} {one_line(fix.text)}" if position == 0 else f"{bold('Or:')}  {one_line(fix.text)}"
        if fix.command:
            yield f"     {strip_control_codes(fix.command)}"
