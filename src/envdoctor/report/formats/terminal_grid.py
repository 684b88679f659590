"""Format the grid as lines of text."""

import unicodedata
from collections.abc import Iterator, Sequence

from envdoctor.report.views.layout import Layout, Slot
from envdoctor.report.views.marks import cell_flags
from envdoctor.report.views.measurements import list_cell_facts
from envdoctor.report.views.wording import describe_configuration
from envdoctor.util.terminal import Styler
from envdoctor.util.text import one_line

# Text, and the style to give it.
StyledText = tuple[str, str]
Table = list[list[StyledText]]

TONE_STYLES = {"pass": "green", "crash": "bold red", "fail": "red", "uninstallable": "magenta", "unknown": "yellow"}
TONE_STYLES |= dict.fromkeys(("outdated", "hole", "excluded"), "dim")
_INDENT = "  "
_GAP = 3


def _format_slot(slot: Slot) -> str:
    flags = "".join(flag.glyph for flag in cell_flags(slot.cell)) if slot.cell else ""
    facts = "; ".join(list_cell_facts(slot.cell)) if slot.cell else ""
    return one_line(f"{slot.mark.glyph} {slot.mark.word} {flags} {facts and f'({facts})'}")


def format_grid(layout: Layout, width: int, style_text: Styler) -> Iterator[str]:
    """Yield the lines of each panel and of the list. A panel is transposed if it then fits in `width`."""
    if layout.row_axis and layout.column_axis:
        columns = [layout.label(layout.column_axis, value) for value in layout.varying[layout.column_axis]]
        for panel in layout.panels:
            if panel.values:
                yield _INDENT + style_text(one_line(describe_configuration(panel.values)), "bold")
            table: Table = [[(f"{layout.row_axis} \\ {layout.column_axis}", "dim"), *map(_heading, columns)]]
            for row, slots in panel.rows:
                table.append([_heading(layout.label(layout.row_axis, row)), *map(_styled_slot, slots)])
            transposed = [list(column) for column in zip(*table, strict=True)]
            transposed[0][0] = (f"{layout.column_axis} \\ {layout.row_axis}", "dim")
            if _table_width(transposed) <= width < _table_width(table):
                table = transposed
            yield from _wrap_table(table, width, style_text)
    if layout.listed:
        axes = layout.listed_axes
        table = []
        if axes:
            table.append([(axis, "dim") for axis in axes] + [("", "")])
        for values, slot in layout.listed:
            headings = [_heading(layout.label(axis, values.get(axis, ""))) for axis in axes]
            table.append([*headings, _styled_slot(slot)])
        yield from _align_table(table, style_text)


def _heading(text: str) -> StyledText:
    return text, "bold"


def _styled_slot(slot: Slot) -> StyledText:
    return _format_slot(slot), TONE_STYLES[slot.mark.tone]


def _display_width(text: str) -> int:
    """Return how many terminal columns the text takes. Wide characters take two, and combining ones none."""
    if text.isascii():
        return len(text)
    width = 0
    for character in text:
        if not unicodedata.combining(character):
            width += 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
    return width


def _column_widths(table: Sequence[Sequence[StyledText]]) -> list[int]:
    return [max(_display_width(one_line(text)) for text, _ in column) for column in zip(*table, strict=True)]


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
            padding = " " * (width + _GAP - _display_width(one_line(text)))
            line += style_text(one_line(text), style) + padding
        yield line.rstrip()
    yield ""
