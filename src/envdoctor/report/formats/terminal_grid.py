"""Format the grid as lines of text."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from envdoctor.report.views.layout import Layout, Slot
from envdoctor.report.views.marks import cell_flags
from envdoctor.util.terminal import Styler
from envdoctor.util.text import one_line

# Text, and the style to give it.
StyledText = tuple[str, str]
Table = list[list[StyledText]]

TONE_STYLES = {"pass": "green", "crash": "bold red", "fail": "red", "uninstallable": "magenta", "unknown": "yellow"}
TONE_STYLES |= dict.fromkeys(("outdated", "hole", "excluded"), "dim")
_INDENT = "  "
_GAP = 3


def format_grid(layout: Layout, width: int, style_text: Styler) -> Iterator[str]:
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
