"""Results for a terminal or a CI log. The status comes last, so that it is visible when a run ends."""

import shutil
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len

from envdoctor.report.formats.outline import Item, build_outline
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import cell_flags, describe_configuration, matrix_title, used_flags
from envdoctor.results.model import Results
from envdoctor.util.text import Styler, make_styler, one_line, pluralize, write_lines

_MAX_GRID_LINES = 120
_MAX_GRID_CELLS = 1000
_MAX_ITEMS = 12
# Text, and the style to give it.
StyledText = tuple[str, str]
Table = list[list[StyledText]]

TONE_STYLES = {"pass": "green", "crash": "bold red", "fail": "red", "uninstallable": "magenta", "unknown": "yellow"}
TONE_STYLES |= dict.fromkeys(("outdated", "hole", "excluded"), "dim")
_INDENT = "  "
_GAP = 3


def print_results(results: Results, stream: TextIO) -> None:
    """Print the grid, findings, changes and status. Colour and symbols are used if the stream supports them."""
    width = shutil.get_terminal_size().columns if stream.isatty() else 160
    style_text = make_styler(stream)
    lines = ["", style_text(matrix_title(results), "bold"), "", *_format_grid_with_legend(results, width, style_text)]
    for noun, items in build_outline(results).items():
        for item in items[:_MAX_ITEMS]:
            lines += _format_item(item, style_text)
        if len(items) > _MAX_ITEMS:
            lines += [f"The report's page has {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}.", ""]
    status = compute_status(results)
    lines += [style_text(warning, "yellow") for warning in status.warnings]
    facts = [f"{number:,} {mark.word}" for mark, number in status.tally] if len(status.tally) > 1 else []
    facts += status.facts
    lines.append(style_text(status.text, TONE_STYLES[status.tone]) + (f" ({', '.join(facts)})" if facts else ""))
    write_lines(lines, stream)


def _format_grid_with_legend(results: Results, width: int, style_text: Styler) -> Iterator[str]:
    """Yield the grid and its legend, or one line that refers to the page if the grid is too large."""
    layout = build_layout(results) if len(results.cells) <= _MAX_GRID_CELLS else None
    lines = list(_format_grid(layout, width, style_text)) if layout else []
    if not layout or len(lines) > _MAX_GRID_LINES:
        yield from (f"  The grid of {len(results.cells):,} configurations is on the report's page.", "")
        return
    yield from lines
    notes = [f"with {describe_configuration(layout.fixed)}"] if layout.fixed else []
    notes += [f"{flag.glyph} {flag.name}: {flag.meaning}" for flag in used_flags(results.cells)]
    yield from (f"  {style_text(note, 'dim')}" for note in notes)
    if notes:
        yield ""


def _format_item(item: Item, style_text: Styler) -> Iterator[str]:
    colour = TONE_STYLES.get(item.tone, "")
    styled = [(item.glyph, colour), (item.title, "bold" if item.glyph else colour), (item.rest, "")]
    yield " ".join(style_text(text, style) for text, style in styled if text)
    details = (item.error, *item.details, *(f"→ {fix}" for fix in item.fixes), item.link)
    yield from (f"    {one_line(text)}" for text in details if text)
    yield ""


def _format_grid(layout: Layout, width: int, style_text: Styler) -> Iterator[str]:
    """Yield the lines of each panel and of the list. A panel is transposed if it then fits in `width`."""
    for caption, axes, head, rows in layout.list_tables():
        body = [[*map(_style_entry, row)] for row in rows]
        if not axes:
            yield from _align_table([[(text, "dim") for text in (*head, "")], *body] if head else body, style_text)
            continue
        if caption:
            yield _INDENT + style_text(caption, "bold")
        table = [[(" \\ ".join(axes), "dim"), *map(_style_entry, head)], *body]
        transposed = [list(column) for column in zip(*table, strict=True)]
        transposed[0][0] = (" \\ ".join(reversed(axes)), "dim")
        is_better = _table_width(transposed) <= width < _table_width(table)
        yield from _wrap_table(transposed if is_better else table, width, style_text)


def _style_entry(entry: str | Slot) -> StyledText:
    if isinstance(entry, str):
        return entry, "bold"
    flags = "".join(flag.glyph for flag in cell_flags(entry.cell)) if entry.cell else ""
    facts = "; ".join(entry.facts)
    return f"{entry.mark.glyph} {entry.mark.word} {flags} {facts and f'({facts})'}", TONE_STYLES[entry.mark.tone]


def _column_widths(table: Sequence[Sequence[StyledText]]) -> list[int]:
    return [max(cell_len(one_line(text)) for text, _ in column) for column in zip(*table, strict=True)]


def _table_width(table: Table) -> int:
    return len(_INDENT) + sum(width + _GAP for width in _column_widths(table)) - _GAP


def _wrap_table(table: Table, width: int, style_text: Styler) -> Iterator[str]:
    """Yield a table's lines. Columns that do not fit continue below, with the row headings repeated."""
    heading_width, *widths = _column_widths(table)
    parts: list[list[int]] = []
    room = 0
    for column, needed in enumerate(widths, start=1):
        if needed + _GAP > room:
            parts.append([0])
            room = width - len(_INDENT) - heading_width
        parts[-1].append(column)
        room -= needed + _GAP
    for part in parts:
        yield from _align_table([[row[column] for column in part] for row in table], style_text)


def _align_table(table: Table, style_text: Styler) -> Iterator[str]:
    widths = _column_widths(table)
    for row in table:
        line = _INDENT
        for (text, style), width in zip(row, widths, strict=True):
            padding = " " * (width + _GAP - cell_len(one_line(text)))
            line += style_text(one_line(text), style) + padding
        yield line.rstrip()
    yield ""
