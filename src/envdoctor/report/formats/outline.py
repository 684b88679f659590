"""The lists that the terminal and Markdown both show. Each format adds only its own markup."""

from collections.abc import Sequence
from typing import NamedTuple

from envdoctor.report.views.events import Event, build_latest_events
from envdoctor.report.views.findings import FindingView, Notice, build_finding_views, build_notices
from envdoctor.report.views.measurements import MeasurementView, build_measurement_views
from envdoctor.report.views.wording import describe_configuration, web_link
from envdoctor.results.model import Results
from envdoctor.util.text import join_limited

_EVENT_TONES = {"regressed": "crash", "fixed": "pass"}


class Item(NamedTuple):
    """One item. Its first line has `glyph`, `title` and `rest`. `error` is a program's own words."""

    title: str
    rest: str = ""
    glyph: str = ""
    tone: str = ""
    error: str = ""
    details: Sequence[str | None] = ()
    fixes: Sequence[str] = ()
    link: str | None = None


def build_outline(results: Results) -> dict[str, list[Item]]:
    """Return each list, by the noun for its items."""
    return {
        "finding": [*map(_outline_finding, build_finding_views(results))],
        "measurement": [*map(_outline_measurement, build_measurement_views(results))],
        "reason": [*map(_outline_notice, build_notices(results))],
        "change": [*map(_outline_event, build_latest_events(results))],
    }


def _outline_finding(view: FindingView) -> Item:
    finding, mark = view.finding, view.mark
    details = [view.tests, finding.note, finding.fix and f"Fix: {finding.fix}"]
    fixes = []
    for fix in view.fixes:
        packages = f"; with it: {join_limited(fix.packages, 6)}" if fix.packages else ""
        fixes.append(f"{fix.text} ({fix.coverage}){packages}")
    link = web_link(finding.link)
    return Item(finding.text, f"({view.cell_counts})", mark.glyph, mark.tone, finding.summary, details, fixes, link)


def _outline_measurement(view: MeasurementView) -> Item:
    if view.varies:
        return Item(view.text, glyph="≠", details=view.caveats)
    return Item("", view.text, details=view.caveats)


def _outline_notice(notice: Notice) -> Item:
    cells = join_limited([describe_configuration(cell.values) for cell in notice.cells], 3, "; ")
    return Item(f"{notice.heading}:", cells, notice.mark.glyph, notice.mark.tone, notice.reason)


def _outline_event(event: Event) -> Item:
    builds = " · ".join(f"{label}: {build}" for label, build in event.builds)
    packages = f"Packages: {join_limited(event.packages, 6)}" if event.packages else None
    details = [*event.proved_causes, builds, *event.caveats, packages]
    cells = join_limited(event.configurations, 3, "; ")
    return Item(f"{event.heading}:", cells, "", _EVENT_TONES.get(event.kind, ""), event.summary, details)
