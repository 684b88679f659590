"""The grid as lines of text."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence

from envdoctor.report.views.layout import Layout, Slot
from envdoctor.report.views.marks import flags_of
from envdoctor.report.views.wording import configuration
from envdoctor.util.text import one_line

# Text, and the style to give it.
Piece = tuple[str, str]
Paint = Callable[[str, str], str]
Table = list[list[Piece]]

_INDENT = "  "
_GAP = 3


def slot_text(slot: Slot) -> str:
    flags = "".join(flag.glyph for flag in flags_of(slot.cell)) if slot.cell else ""
    return one_line(f"{slot.mark.glyph} {slot.mark.word} {flags}")


def grid_lines(layout: Layout, width: int, paint: Paint) -> Iterator[str]:
    if layout.row_axis and layout.column_axis:
        columns = layout.varying[layout.column_axis]
        for panel in layout.panels:
            if panel.values:
                yield _INDENT + paint(one_line(configuration(panel.values)), "bold")
            table: Table = [[(f"{layout.row_axis} \\ {layout.column_axis}", "dim"), *map(_heading, columns)]]
            table += [[_heading(row), *map(_piece, slots)] for row, slots in panel.rows]
            turned = [list(column) for column in zip(*table, strict=True)]
            turned[0][0] = (f"{layout.column_axis} \\ {layout.row_axis}", "dim")
            yield from _bands(turned if _width(turned) <= width < _width(table) else table, width, paint)
    if layout.listed:
        axes = layout.listed_axes
        table = [[*((axis, "dim") for axis in axes), ("", "")]] if axes else []
        table += [[*(_heading(values.get(axis, "")) for axis in axes), _piece(slot)] for values, slot in layout.listed]
        yield from _aligned(table, paint)


def _heading(text: str) -> Piece:
    return text, "bold"


def _piece(slot: Slot) -> Piece:
    return slot_text(slot), slot.mark.tone


def _columns_taken(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _widths(table: Sequence[Sequence[Piece]]) -> list[int]:
    return [max(_columns_taken(one_line(text)) for text, _ in column) for column in zip(*table, strict=True)]


def _width(table: Table) -> int:
    return len(_INDENT) + sum(width + _GAP for width in _widths(table)) - _GAP


def _bands(table: Table, width: int, paint: Paint) -> Iterator[str]:
    """A table that is too wide goes on below, under its row headings again."""
    headings, *widths = _widths(table)
    bands: list[list[int]] = []
    room = 0
    for column, needed in enumerate(widths, start=1):
        if needed + _GAP > room:
            bands.append([0])
            room = width - len(_INDENT) - headings
        bands[-1].append(column)
        room -= needed + _GAP
    for band in bands:
        yield from _aligned([[row[column] for column in band] for row in table], paint)


def _aligned(table: Table, paint: Paint) -> Iterator[str]:
    widths = _widths(table)
    for row in table:
        texts = ((one_line(text), style) for text, style in row)
        padded = (
            paint(text, style) + " " * (width + _GAP - _columns_taken(text))
            for (text, style), width in zip(texts, widths, strict=True)
        )
        yield (_INDENT + "".join(padded)).rstrip()
    yield ""
