"""GitHub-flavoured Markdown, short enough for a job summary or a comment in a bug thread."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from envdoctor.report.formats.markdown_text import code, escape
from envdoctor.report.formats.outline import Item, build_outline
from envdoctor.report.views.commands import format_replay_command, read_site_url
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import cell_flags, describe_configuration, format_time, matrix_title, web_link
from envdoctor.results.model import Results
from envdoctor.util.text import one_line, pluralize

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_GRID_CHARACTERS = 15_000
_MAX_ITEMS = 10
_MAX_TEXT_LENGTH = 600
_HEADINGS = {
    "change": "Since the run before",
    "finding": "Findings",
    "measurement": "Measurements",
    "reason": "Other results",
}


def format_markdown(matrices: Sequence[tuple[Results, Path]], site_url: str | None = None) -> str:
    """Return the Markdown for these matrices. Each path is that matrix's report folder."""
    blocks = []
    for results, folder in matrices:
        room = _MAX_CHARACTERS // len(matrices)
        for block in _format_matrix(results, folder, site_url or read_site_url(folder.parent)):
            room -= len(block) + 2
            if room < 0:
                blocks.append("The rest is in the full report.")
                break
            blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _shorten(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "…"


def _escape(text: str) -> str:
    return escape(_shorten(text))


def _link(label: str, url: str) -> str:
    return f"[{label}]({quote(url, safe=':/?#@!$&*+,;=%')})"


def _format_matrix(results: Results, folder: Path, site_url: str | None) -> Iterator[str]:
    """Yield the blocks of one matrix's section."""
    page = web_link(site_url and f"{site_url.rstrip('/')}/{quote(folder.name)}/index.html")
    status = compute_status(results)
    facts = [f"**{status.text}**"]
    facts += [f"{number:,} {mark.word}" for mark, number in status.tally if mark.tone in ("uninstallable", "unknown")]
    facts += map(_escape, status.facts)
    facts.append(f"{status.age_label} {format_time(status.oldest)}")
    if page:
        facts.append(_link("full report", page))
    yield f"## {_escape(matrix_title(results))}"
    yield " · ".join(facts)
    for warning in status.warnings:
        yield f"> {warning}"
    outline = build_outline(results)
    for noun, heading in _HEADINGS.items():
        items = outline[noun]
        rest = [f"- and {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}"] if items[_MAX_ITEMS:] else []
        if items:
            yield "\n".join([f"### {heading}", "", *map(_format_item, items[:_MAX_ITEMS]), *rest])
    yield from _format_grid(results)
    for cell in results.cells:
        if results.findings and cell.id == results.findings[0].example:
            yield f"Reproduce: {code(format_replay_command(results, cell, folder, site_url))}"


def _format_item(item: Item) -> str:
    first = f"**{_escape(item.title)}** {_escape(item.rest)}" if item.title else _escape(item.rest)
    error = _shorten(item.error)
    details = [code(error)] if error else []
    details += [_escape(text) for text in (*item.details, *item.fixes) if text]
    if item.link:
        details.append(_link(_escape(item.link), item.link))
    return "\n  - ".join([f"- {first.rstrip()}", *details])


def _format_grid(results: Results) -> Iterator[str]:
    layout = build_layout(results)
    tables = "\n\n".join(_format_tables(layout))
    if len(tables) > _MAX_GRID_CHARACTERS:
        yield f"The grid of {len(results.cells):,} configurations is in the full report."
    elif tables:
        yield f"### Every configuration\n\n{tables}"
        if layout.fixed:
            yield f"With {_escape(describe_configuration(layout.fixed))}."


def _format_tables(layout: Layout) -> Iterator[str]:
    for caption, axes, head, rows in layout.list_tables():
        if caption:
            yield f"**{_escape(caption)}**"
        titles = ["{} ↓ {} →".format(*axes), *head] if axes else [*head, "result"]
        lines = [map(_escape, titles), ["---"] * len(titles), *(map(_format_entry, row) for row in rows)]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _format_entry(entry: str | Slot) -> str:
    if isinstance(entry, str):
        return _escape(entry)
    text = _escape(f"{entry.mark.glyph} {entry.mark.word}")
    notes = [*(flag.name for flag in cell_flags(entry.cell)), *entry.facts] if entry.cell else []
    if entry.mark.tone in ("crash", "fail"):
        text = f"**{text}**"
    return f"{text} ({', '.join(map(_escape, notes))})" if notes else text
