"""GitHub-flavoured Markdown, short enough for a job summary or a comment in a bug thread."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from envdoctor.report.formats.markdown_text import code, escape
from envdoctor.report.site_url import read_site_url
from envdoctor.report.views.commands import format_replay_command
from envdoctor.report.views.events import Event, build_latest_events
from envdoctor.report.views.findings import FindingView, build_finding_views, build_notices
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.marks import cell_flags
from envdoctor.report.views.measurements import build_measurement_views, list_cell_facts
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import describe_configuration, matrix_title, web_link
from envdoctor.results.model import Results
from envdoctor.util.text import join_limited, one_line, pluralize

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_GRID_CHARACTERS = 15_000
_MAX_ITEMS = 10
_MAX_TEXT_LENGTH = 600


def format_markdown(matrices: Sequence[tuple[Results, Path]], site_url: str | None = None) -> str:
    """Return the Markdown for these matrices. Each path is that matrix's report folder."""
    room = _MAX_CHARACTERS // max(len(matrices), 1)
    sections: list[str] = []
    for results, folder in matrices:
        site = site_url or read_site_url(folder.parent)
        sections += _limit_length(room, _format_matrix(results, folder, site))
    return "\n\n".join(sections) + "\n"


def _limit_length(room: int, blocks: Iterable[str]) -> Iterator[str]:
    """Yield blocks until `room` characters are used."""
    for block in blocks:
        room -= len(block) + 2
        if room < 0:
            yield "The rest is in the full report."
            return
        yield block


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
    for mark, number in status.tally:
        if mark.tone in ("uninstallable", "unknown"):
            facts.append(f"{number:,} {mark.word}")
    facts += map(_escape, status.facts)
    if status.age:
        facts.append(status.age)
    if page:
        facts.append(_link("full report", page))
    yield f"## {_escape(matrix_title(results))}"
    yield " · ".join(facts)
    for warning in status.warnings:
        yield f"> {warning}"
    events = [_format_event(event) for event in build_latest_events(results)]
    yield from _format_list("Since the run before", "change", events)
    yield from _format_list("Findings", "finding", [_format_finding(view) for view in build_finding_views(results)])
    measurements = [_format_item(_escape(view.text), *view.caveats) for view in build_measurement_views(results)]
    yield from _format_list("Measurements", "measurement", measurements)
    notices = []
    for notice in build_notices(results):
        cells = _escape(join_limited(notice.configurations, 3, "; "))
        notices.append(_format_item(f"{notice.heading}: {cells}", _format_summary(notice.reason)))
    yield from _format_list("Other results", "reason", notices)
    yield from _format_grid(results)
    for cell in results.cells:
        if results.findings and cell.id == results.findings[0].example:
            yield f"Reproduce: {code(format_replay_command(results, cell, folder, site_url))}"


def _format_summary(text: str) -> str | None:
    shown = _shorten(text)
    return code(shown) if shown else None


def _format_item(first: str, *details: str | None) -> str:
    return "\n".join([f"- {first}", *(f"  - {detail}" for detail in details if detail)])


def _format_list(heading: str, noun: str, items: list[str]) -> Iterator[str]:
    """Yield a heading with its first items, or nothing if there are no items."""
    if not items:
        return
    lines = [f"### {heading}", "", *items[:_MAX_ITEMS]]
    if len(items) > _MAX_ITEMS:
        lines.append(f"- and {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}")
    yield "\n".join(lines)


def _format_event(event: Event) -> str:
    return _format_item(
        f"**{event.heading}:** {_escape(join_limited(event.configurations, 3, '; '))}",
        _format_summary(event.summary),
        *map(_escape, event.proved_causes),
        " · ".join(f"{label}: {_escape(build)}" for label, build in event.builds),
        *map(_escape, event.caveats),
        f"Packages: {_escape(join_limited(event.packages, 6))}" if event.packages else None,
    )


def _format_finding(view: FindingView) -> str:
    finding = view.finding
    fixes = []
    for fix in view.fixes:
        text = _escape(f"{fix.text} ({fix.coverage})")
        if fix.packages:
            text += f"; with it: {_escape(join_limited(fix.packages, 6))}"
        fixes.append(text)
    link = web_link(finding.link)
    return _format_item(
        f"**{_escape(finding.text)}** ({view.cell_counts})",
        _format_summary(finding.summary),
        view.tests and _escape(view.tests),
        finding.note and _escape(finding.note),
        finding.fix and f"Fix: {_escape(finding.fix)}",
        *fixes,
        link and _link(_escape(link), link),
    )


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
    for panel in layout.panels:
        if panel.values:
            yield f"**{_escape(describe_configuration(panel.values))}**"
        columns = [layout.label(layout.column_axis, value) for value in layout.varying[layout.column_axis or ""]]
        rows = [[_escape(layout.label(layout.row_axis, row)), *map(_format_slot, slots)] for row, slots in panel.rows]
        yield _format_table([f"{layout.row_axis} ↓ {layout.column_axis} →", *columns], rows)
    if layout.listed:
        axes = layout.listed_axes
        rows = []
        for values, slot in layout.listed:
            labels = [_escape(layout.label(axis, values.get(axis, ""))) for axis in axes]
            rows.append([*labels, _format_slot(slot)])
        yield _format_table([*axes, "result"], rows)


def _format_table(head: list[str], rows: list[list[str]]) -> str:
    all_rows = [[_escape(text) for text in head], ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in all_rows)


def _format_slot(slot: Slot) -> str:
    text = _escape(f"{slot.mark.glyph} {slot.mark.word}")
    notes = [*(flag.name for flag in cell_flags(slot.cell)), *list_cell_facts(slot.cell)] if slot.cell else []
    flags = ", ".join(map(_escape, notes))
    if slot.mark.tone in ("crash", "fail"):
        text = f"**{text}**"
    return f"{text} ({flags})" if flags else text
