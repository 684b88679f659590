"""Results for a terminal or a CI log. The status comes last, so that it is visible when a run ends."""

import shutil
from collections.abc import Iterator
from typing import TextIO

from envdoctor.report.formats.outline import Item, build_outline
from envdoctor.report.formats.terminal_grid import TONE_STYLES, format_grid
from envdoctor.report.views.layout import build_layout
from envdoctor.report.views.marks import used_flags
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import describe_configuration, matrix_title
from envdoctor.results.model import Results
from envdoctor.util.terminal import Styler, make_styler, write_lines
from envdoctor.util.text import one_line, pluralize

_MAX_GRID_LINES = 120
_MAX_GRID_CELLS = 1000
_MAX_ITEMS = 12


def print_results(results: Results, stream: TextIO) -> None:
    """Print the grid, findings, changes and status. Colour and symbols are used if the stream supports them."""
    width = shutil.get_terminal_size().columns if stream.isatty() else 160
    write_lines(_format_results(results, width, make_styler(stream)), stream)


def _format_results(results: Results, width: int, style_text: Styler) -> Iterator[str]:
    yield from ("", style_text(matrix_title(results), "bold"), "")
    yield from _format_grid_with_legend(results, width, style_text)
    for noun, items in build_outline(results).items():
        for item in items[:_MAX_ITEMS]:
            yield from _format_item(item, style_text)
        if len(items) > _MAX_ITEMS:
            yield from (f"The report's page has {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}.", "")
    status = compute_status(results)
    for warning in status.warnings:
        yield style_text(warning, "yellow")
    facts = [f"{number:,} {mark.word}" for mark, number in status.tally] if len(status.tally) > 1 else []
    facts += status.facts
    yield style_text(status.text, TONE_STYLES[status.tone]) + (f" ({', '.join(facts)})" if facts else "")


def _format_grid_with_legend(results: Results, width: int, style_text: Styler) -> Iterator[str]:
    """Yield the grid and its legend, or one line that refers to the page if the grid is too large."""
    layout = build_layout(results) if len(results.cells) <= _MAX_GRID_CELLS else None
    lines = list(format_grid(layout, width, style_text)) if layout else []
    if not layout or len(lines) > _MAX_GRID_LINES:
        yield from (f"  The grid of {len(results.cells):,} configurations is on the report's page.", "")
        return
    yield from lines
    notes = [f"with {describe_configuration(layout.fixed)}"] if layout.fixed else []
    notes += [f"{flag.glyph} {flag.name}: {flag.meaning}" for flag in used_flags(results.cells)]
    for note in notes:
        yield f"  {style_text(note, 'dim')}"
    if notes:
        yield ""


def _format_item(item: Item, style_text: Styler) -> Iterator[str]:
    colour = TONE_STYLES.get(item.tone, "")
    styled = [(item.glyph, colour), (item.title, "bold" if item.glyph else colour), (item.rest, "")]
    yield " ".join(style_text(text, style) for text, style in styled if text)
    details = (item.error, *item.details, *(f"→ {fix}" for fix in item.fixes), item.link)
    yield from (f"    {one_line(text)}" for text in details if text)
    yield ""
