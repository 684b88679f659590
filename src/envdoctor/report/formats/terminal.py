"""Results for a terminal or a CI log. The verdict comes last, where the eye is when a run ends."""

import os
import shutil
from collections.abc import Iterator, Sequence
from typing import TextIO

from envdoctor.report.formats.terminal_grid import Paint, grid_lines
from envdoctor.report.views.events import latest_events
from envdoctor.report.views.findings import FindingView, build_finding_views, build_notices
from envdoctor.report.views.layout import build_layout
from envdoctor.report.views.marks import flags_of
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import configuration, join_limited, title_of, web_link
from envdoctor.results.model import Results
from envdoctor.util.text import one_line, pluralize

_MAX_GRID_LINES = 120
_MAX_CELLS_IN_A_GRID = 1000
_MAX_ITEMS = 12
_STYLES = {
    "bold": "1", "dim": "2", "pass": "32", "crash": "1;31", "fail": "31", "uninstallable": "35", "unknown": "33",
    "outdated": "2", "hole": "2", "excluded": "2", "regressed": "1;31", "fixed": "1;32",
}  # fmt: skip
_ASCII = str.maketrans(
    {"✓": "+", "✕": "x", "∅": "0", "·": ".", "…": ".", "–": "-", "↻": "o", "→": "->", "≤": "<=", "≥": ">="}
)


def print_results(results: Results, stream: TextIO) -> None:
    terminal = stream.isatty()
    coloured = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = shutil.get_terminal_size().columns if terminal else 160
    text = "".join(f"{line}\n" for line in _lines(results, width, _in_colour if coloured else _plain))
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII).encode(encoding, errors="replace").decode(encoding)
    stream.write(text)
    stream.flush()


def _plain(text: str, style: str) -> str:
    return one_line(text)


def _in_colour(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{one_line(text)}\x1b[0m" if style in _STYLES else one_line(text)


def _lines(results: Results, width: int, paint: Paint) -> Iterator[str]:
    yield from ("", paint(title_of(results), "bold"), "")
    yield from _grid(results, width, paint)
    for diagnosis in build_finding_views(results)[:_MAX_ITEMS]:
        yield from _diagnosis(diagnosis, paint)
    yield from _rest(results.findings, "finding")
    asides = build_notices(results)
    for aside in asides[:_MAX_ITEMS]:
        heading = paint(f"{aside.mark.glyph} {aside.heading}:", aside.mark.tone)
        yield f"{heading} {one_line(join_limited(aside.configurations, 3, '; '))}"
        yield from _indented(aside.reason)
    yield from _rest(asides, "reason")
    yield from _changes(results, paint)
    verdict = compute_status(results)
    yield from (paint(warning, "unknown") for warning in verdict.warnings)
    facts = [f"{number:,} {mark.word}" for mark, number in verdict.tally] if len(verdict.tally) > 1 else []
    if verdict.unexpected:
        facts.append(f"{verdict.unexpected:,} unexpected")
    elif verdict.broken:
        facts.append("all as expected")
    yield paint(verdict.text, verdict.tone) + (f" ({', '.join(facts)})" if facts else "")


def _grid(results: Results, width: int, paint: Paint) -> Iterator[str]:
    if len(results.cells) <= _MAX_CELLS_IN_A_GRID:
        layout = build_layout(results)
        lines = list(grid_lines(layout, width, paint))
        if len(lines) <= _MAX_GRID_LINES:
            flags = dict.fromkeys(flag for cell in results.cells for flag in flags_of(cell))
            notes = [f"with {configuration(layout.fixed)}"] if layout.fixed else []
            notes += [f"{flag.glyph} {flag.name}: {flag.meaning}" for flag in flags]
            yield from lines
            yield from (*(f"  {paint(note, 'dim')}" for note in notes), "") if notes else ()
            return
    yield from (f"  The grid of {len(results.cells):,} configurations is on the report's page.", "")


def _diagnosis(diagnosis: FindingView, paint: Paint) -> Iterator[str]:
    finding, mark = diagnosis.finding, diagnosis.mark
    yield f"{paint(mark.glyph, mark.tone)} {paint(finding.text, 'bold')} {paint(f'({diagnosis.extent})', 'dim')}"
    details = [finding.summary, finding.note, finding.fix and f"Fix: {finding.fix}"]
    for remedy in diagnosis.remedies:
        packages = f"; with it: {join_limited(remedy.packages, 6)}" if remedy.packages else ""
        details.append(f"→ {remedy.text} ({remedy.reach}){packages}")
    yield from _indented(*details, web_link(finding.link))


def _changes(results: Results, paint: Paint) -> Iterator[str]:
    events = latest_events(results)
    for event in events[:_MAX_ITEMS]:
        yield f"{paint(f'{event.heading}:', event.kind)} {one_line(join_limited(event.configurations, 3, '; '))}"
        yield from _indented(
            event.summary,
            " · ".join(f"{label}: {build}" for label, build in event.builds),
            f"Packages: {join_limited(event.packages, 6)}" if event.packages else None,
        )
    yield from _rest(events, "change")


def _indented(*texts: str | None) -> Iterator[str]:
    yield from (f"    {one_line(text)}" for text in texts if text)
    yield ""


def _rest(items: Sequence[object], noun: str) -> Iterator[str]:
    if len(items) > _MAX_ITEMS:
        yield from (f"The report's page has {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}.", "")
