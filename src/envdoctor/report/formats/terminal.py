"""Results for a terminal or a CI log. The status comes last, so that it is visible when a run ends."""

import shutil
from collections.abc import Iterator, Sequence
from typing import TextIO

from envdoctor.report.formats.terminal_grid import TONE_STYLES, format_grid
from envdoctor.report.views.events import build_latest_events
from envdoctor.report.views.findings import FindingView, build_finding_views, build_notices
from envdoctor.report.views.layout import build_layout
from envdoctor.report.views.marks import used_flags
from envdoctor.report.views.measurements import build_measurement_views
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import describe_configuration, matrix_title, web_link
from envdoctor.results.model import Results
from envdoctor.util.terminal import Styler, make_styler, write_lines
from envdoctor.util.text import join_limited, one_line, pluralize

_MAX_GRID_LINES = 120
_MAX_GRID_CELLS = 1000
_MAX_ITEMS = 12
_EVENT_STYLES = {"regressed": "bold red", "fixed": "bold green"}


def print_results(results: Results, stream: TextIO) -> None:
    """Print the grid, findings, changes and status. Colour and symbols are used if the stream supports them."""
    width = shutil.get_terminal_size().columns if stream.isatty() else 160
    write_lines(_format_results(results, width, make_styler(stream)), stream)


def _format_results(results: Results, width: int, style_text: Styler) -> Iterator[str]:
    yield from ("", style_text(matrix_title(results), "bold"), "")
    yield from _format_grid_with_legend(results, width, style_text)
    for view in build_finding_views(results)[:_MAX_ITEMS]:
        yield from _format_finding(view, style_text)
    yield from _format_omitted(results.findings, "finding")
    for measurement in build_measurement_views(results)[:_MAX_ITEMS]:
        yield style_text(f"≠ {measurement.text}", "bold") if measurement.varies else one_line(measurement.text)
        yield from _format_details(*measurement.caveats)
    notices = build_notices(results)
    for notice in notices[:_MAX_ITEMS]:
        heading = style_text(f"{notice.mark.glyph} {notice.heading}:", TONE_STYLES[notice.mark.tone])
        yield f"{heading} {one_line(join_limited(notice.configurations, 3, '; '))}"
        yield from _format_details(notice.reason)
    yield from _format_omitted(notices, "reason")
    yield from _format_changes(results, style_text)
    status = compute_status(results)
    for warning in status.warnings:
        yield style_text(warning, "yellow")
    facts = [f"{number:,} {mark.word}" for mark, number in status.tally] if len(status.tally) > 1 else []
    facts += status.facts
    yield style_text(status.text, TONE_STYLES[status.tone]) + (f" ({', '.join(facts)})" if facts else "")


def _format_grid_with_legend(results: Results, width: int, style_text: Styler) -> Iterator[str]:
    """Yield the grid and its legend, or one line that refers to the page if the grid is too large."""
    too_large = (f"  The grid of {len(results.cells):,} configurations is on the report's page.", "")
    if len(results.cells) > _MAX_GRID_CELLS:
        yield from too_large
        return
    layout = build_layout(results)
    lines = list(format_grid(layout, width, style_text))
    if len(lines) > _MAX_GRID_LINES:
        yield from too_large
        return
    yield from lines
    notes = [f"with {describe_configuration(layout.fixed)}"] if layout.fixed else []
    notes += [f"{flag.glyph} {flag.name}: {flag.meaning}" for flag in used_flags(results.cells)]
    for note in notes:
        yield f"  {style_text(note, 'dim')}"
    if notes:
        yield ""


def _format_finding(view: FindingView, style_text: Styler) -> Iterator[str]:
    finding, mark = view.finding, view.mark
    counts = style_text(f"({view.cell_counts})", "dim")
    yield f"{style_text(mark.glyph, TONE_STYLES[mark.tone])} {style_text(finding.text, 'bold')} {counts}"
    details = [finding.summary, view.tests, finding.note, finding.fix and f"Fix: {finding.fix}"]
    for fix in view.fixes:
        packages = f"; with it: {join_limited(fix.packages, 6)}" if fix.packages else ""
        details.append(f"→ {fix.text} ({fix.coverage}){packages}")
    yield from _format_details(*details, web_link(finding.link))


def _format_changes(results: Results, style_text: Styler) -> Iterator[str]:
    events = build_latest_events(results)
    for event in events[:_MAX_ITEMS]:
        heading = style_text(f"{event.heading}:", _EVENT_STYLES.get(event.kind, ""))
        yield f"{heading} {one_line(join_limited(event.configurations, 3, '; '))}"
        yield from _format_details(
            event.summary,
            *event.proved_causes,
            " · ".join(f"{label}: {build}" for label, build in event.builds),
            *event.caveats,
            f"Packages: {join_limited(event.packages, 6)}" if event.packages else None,
        )
    yield from _format_omitted(events, "change")


def _format_details(*texts: str | None) -> Iterator[str]:
    yield from (f"    {one_line(text)}" for text in texts if text)
    yield ""


def _format_omitted(items: Sequence[object], noun: str) -> Iterator[str]:
    """Yield a line that says how many items were not shown, if any."""
    if len(items) > _MAX_ITEMS:
        yield from (f"The report's page has {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}.", "")
