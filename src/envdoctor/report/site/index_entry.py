"""The index's and the Atom feed's part of one matrix. It is cached, so that a run need not read others' history."""

import uuid
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from envdoctor.report.site.templating import render
from envdoctor.report.views.findings import FindingView
from envdoctor.report.views.history import DatedEvent, History
from envdoctor.report.views.status import MatrixStatus, is_stale
from envdoctor.report.views.wording import matrix_title
from envdoctor.results.document import RESULTS_FILE, find_run_files
from envdoctor.results.model import Results, Timestamp
from envdoctor.util.fs import atomic_write, content_hash, read_json
from envdoctor.util.text import join_limited

_MAX_ENTRIES = 200
_ENTRY_FILE = "data/digest.json"
_MAX_FINDINGS = 2


class FeedEntry(Struct, frozen=True):
    """One entry of the feed. `link` is relative to the site's root."""

    id: str
    run: str
    at: Timestamp
    kind: str
    title: str
    lines: list[str]
    link: str


def _stable_id(*parts: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, "\n".join(("envdoctor", *parts))).urn


def _build_feed_entry(results: Results, folder_name: str, dated: DatedEvent) -> FeedEntry:
    """Return the feed entry for one event."""
    event = dated.event
    lines = [
        event.summary,
        *event.proved_causes,
        *(f"{label}: {build}" for label, build in event.builds),
        *event.caveats,
        f"Packages: {join_limited(event.packages, 20)}" if event.packages else "",
        f"In: {join_limited(event.configurations, 20, '; ')}",
    ]
    because = f" because of {join_limited(event.culprits, 3)}" if event.culprits else ""
    return FeedEntry(
        # The id must never change, or feed readers would show the entry again.
        id=_stable_id(folder_name, dated.run, event.kind, dated.first_cell),
        run=dated.run,
        at=dated.at,
        kind=event.kind,
        title=f"{matrix_title(results)}: {event.subject} {event.kind}{because}",
        lines=[line for line in lines if line],
        link=f"{quote(folder_name)}/index.html#run-{quote(dated.run)}",
    )


def render_feed(entries: Iterable[FeedEntry], site_id: str, site_url: str | None, last_run: Timestamp) -> str:
    """Return the XML of the feed, with the newest entries first. With no entries, it is dated by the last run."""
    newest = sorted(entries, key=lambda entry: (entry.at, entry.run), reverse=True)[:_MAX_ENTRIES]
    updated = newest[0].at if newest else last_run
    return render("feed.xml", id=_stable_id(site_id), updated=updated, entries=newest, base=site_url or "")


class IndexEntry(Struct, frozen=True):
    """The summary of one matrix. `made_from` is the fingerprint of the results that it summarizes."""

    made_from: str
    name: str
    title: str
    platform: str
    verdict: MatrixStatus
    last_run: Timestamp
    # Each finding's sentence, and its fix if it has one. Unexpected failures are first.
    findings: list[tuple[str, str | None]]
    more_findings: int
    entries: list[FeedEntry]

    @property
    def urgency(self) -> tuple[object, ...]:
        """Return a sort key that is greater for a matrix that needs attention sooner."""
        status = self.verdict
        is_current = not is_stale(status.newest)
        last_break = next((entry.at for entry in self.entries if entry.kind in ("regressed", "changed")), "")
        is_news = is_current and status.regressed > 0
        trouble = (is_current, status.tone == "crash", last_break) if status.unexpected else ()
        return is_news, trouble, status.has_gaps, status.tone == "unknown", status.broken > 0


def results_fingerprint(folder: Path) -> str:
    """Return a hash that changes when a matrix's stored results change."""
    stored = (folder / RESULTS_FILE).stat()
    return content_hash(folder.name, stored.st_size, stored.st_mtime_ns, [path.name for path in find_run_files(folder)])


def write_index_entry(
    folder: Path, made_from: str, results: Results, status: MatrixStatus, history: History, findings: list[FindingView]
) -> IndexEntry:
    """Build a matrix's index entry, store it in its folder, and return it."""
    findings = sorted(findings, key=lambda view: all(cell.expected for cell in view.cells))
    entry = IndexEntry(
        made_from=made_from,
        name=folder.name,
        title=matrix_title(results),
        platform=f"{results.host.os} {results.host.arch}",
        verdict=status,
        last_run=results.finished or results.started,
        findings=[(view.finding.text, _describe_fix(view)) for view in findings[:_MAX_FINDINGS]],
        more_findings=len(results.findings[_MAX_FINDINGS:]),
        entries=[_build_feed_entry(results, folder.name, dated) for dated in history.events],
    )
    atomic_write(folder / _ENTRY_FILE, msgspec.json.encode(entry))
    return entry


def _describe_fix(view: FindingView) -> str | None:
    if view.finding.fix or not view.fixes:
        return view.finding.fix
    return f"{view.fixes[0].text} ({view.fixes[0].coverage})"


def read_index_entry(folder: Path) -> IndexEntry | None:
    """Return the stored index entry, or None if it is missing, damaged or out of date."""
    entry = read_json(folder / _ENTRY_FILE, IndexEntry)
    if entry and entry.made_from == results_fingerprint(folder):
        return entry if entry.verdict.stale == is_stale(entry.verdict.oldest) else None
    return None
