"""The lists that the terminal and Markdown both show. Each format adds only its own markup."""

from collections.abc import Sequence
from typing import NamedTuple

from envdoctor.report.views.findings import FindingView, build_finding_views, build_notices
from envdoctor.report.views.history import Event, build_events
from envdoctor.report.views.measurements import build_measurement_views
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
    measurements, reasons = [], []
    for view in build_measurement_views(results):
        item = Item(view.text, glyph="≠") if view.varies else Item("", view.text)
        measurements.append(item._replace(details=view.caveats))
    for notice in build_notices(results):
        cells = join_limited([describe_configuration(cell.values) for cell in notice.cells], 3, "; ")
        reasons.append(Item(f"{notice.heading}:", cells, notice.mark.glyph, notice.mark.tone, notice.reason))
    findings = [_outline_finding(view) for view in build_finding_views(results)]
    changes = [_outline_event(event) for event in build_events(results.changes, results.cells)]
    return {"finding": findings, "measurement": measurements, "reason": reasons, "change": changes}


def _outline_finding(view: FindingView) -> Item:
    finding, mark = view.finding, view.mark
    details = [view.tests, finding.note, finding.fix and f"Fix: {finding.fix}"]
    fixes = []
    for fix in view.fixes:
        packages = f"; with it: {join_limited(fix.packages, 6)}" if fix.packages else ""
        fixes.append(f"{fix.text} ({fix.coverage}){packages}")
    link = web_link(finding.link)
    return Item(finding.text, f"({view.cell_counts})", mark.glyph, mark.tone, finding.summary, details, fixes, link)


def _outline_event(event: Event) -> Item:
    builds = " · ".join(f"{label}: {build}" for label, build in event.builds)
    packages = f"Packages: {join_limited(event.packages, 6)}" if event.packages else None
    details = [*event.proved_causes, builds, *event.caveats, packages]
    cells = join_limited(event.configurations, 3, "; ")
    return Item(f"{event.kind.capitalize()}:", cells, "", _EVENT_TONES.get(event.kind, ""), event.summary, details)
