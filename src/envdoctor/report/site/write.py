"""Write the whole site from stored results: each matrix's page and badge, the index, and the Atom feed."""

import logging
import uuid
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.report.site.page import PAGE_FILE, write_page
from envdoctor.report.site.templating import render
from envdoctor.report.views.commands import get_or_create_site_id, read_site_url, save_site_url
from envdoctor.report.views.findings import build_finding_views
from envdoctor.report.views.history import Event, read_history
from envdoctor.report.views.status import MatrixStatus, compute_status, is_stale
from envdoctor.report.views.wording import matrix_title
from envdoctor.results.document import RESULTS_FILE, find_matrix_folders, find_run_files, read_results, write_listing
from envdoctor.results.model import Results, Timestamp
from envdoctor.util import clock
from envdoctor.util.fs import atomic_write, content_hash, file_lock, read_json
from envdoctor.util.own_files import SITE_MARKER, write_own
from envdoctor.util.text import join_limited

_MAX_ENTRIES = 200
_ENTRY_FILE = "data/digest.json"
_MAX_FINDINGS = 2
log = logging.getLogger(__name__)

_LOCK_FILE = ".site.lock"
_COLOURS = {"pass": "#1a7f45", "crash": "#c0262d", "fail": "#a85400", "unknown": "#666d78"}
_PIXELS_PER_LETTER = 6.5
_PADDING = 12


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


def _build_feed_entry(results: Results, folder_name: str, event: Event) -> FeedEntry:
    """Return the feed entry for one event."""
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
        id=_stable_id(folder_name, event.run, event.kind, event.first_cell),
        run=event.run,
        at=event.at,
        kind=event.kind,
        title=f"{matrix_title(results)}: {event.subject} {event.kind}{because}",
        lines=[line for line in lines if line],
        link=f"{quote(folder_name)}/index.html#run-{quote(event.run)}",
    )


class IndexEntry(Struct, frozen=True):
    """The index's and the feed's part of one matrix. It is cached, so that a run need not read others' history.

    `made_from` is the fingerprint of the results that it summarizes.
    """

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


def _compute_fingerprint(folder: Path) -> str:
    """Return a hash that changes when a matrix's stored results change."""
    stored = (folder / RESULTS_FILE).stat()
    return content_hash(folder.name, stored.st_size, stored.st_mtime_ns, [path.name for path in find_run_files(folder)])


def _read_index_entry(folder: Path) -> IndexEntry | None:
    """Return the stored index entry, or None if it is missing, damaged or out of date."""
    entry = read_json(folder / _ENTRY_FILE, IndexEntry)
    if entry and entry.made_from == _compute_fingerprint(folder):
        return entry if entry.verdict.stale == is_stale(entry.verdict.oldest) else None
    return None


def write_site(root: Path, *, site_url: str | None = None, only: str | None = None) -> list[str]:
    """Write the pages, badges, index and feed. Return an error message for each matrix that cannot be read.

    With `only`, the pages of other matrices are written only if they are older than their results.
    """
    try:
        # With the lock, the last writer sees the results of all other writers.
        with file_lock(root / _LOCK_FILE):
            return _write(root, site_url, only)
    except OSError as error:
        raise EnvdoctorError(f"Cannot write the report at {error.filename or root}: {error.strerror}.") from None


def _write(root: Path, site_url: str | None, only: str | None) -> list[str]:
    for marker in (SITE_MARKER, ".nojekyll"):
        if not (root / marker).exists():
            atomic_write(root / marker, "")
    if site_url:
        save_site_url(root, site_url)
    matrices, unreadable = [], {}
    for folder in find_matrix_folders(root):
        try:
            cached = _read_index_entry(folder) if only not in (None, folder.name) else None
            matrices.append(cached or _write_matrix(folder))
        except EnvdoctorError as error:
            log.warning("%s Its page is left as it was.", str(error).rstrip(".") + ".")
            unreadable[folder.name] = str(error)
    write_listing(root)
    write_own(root / "feed.xml", _render_feed(root, matrices))
    matrices.sort(key=lambda matrix: matrix.urgency, reverse=True)
    write_own(root / PAGE_FILE, render("index.html", matrices=matrices, unreadable=list(unreadable)))
    return list(unreadable.values())


def _render_feed(root: Path, matrices: list[IndexEntry]) -> str:
    """Return the XML of the feed, with the newest entries first. With no entries, it is dated by the last run."""
    entries = [entry for matrix in matrices for entry in matrix.entries]
    newest = sorted(entries, key=lambda entry: (entry.at, entry.run), reverse=True)[:_MAX_ENTRIES]
    last_run = max((matrix.last_run for matrix in matrices), default=clock.format_timestamp(clock.now()))
    feed_id, updated = _stable_id(get_or_create_site_id(root)), newest[0].at if newest else last_run
    return render("feed.xml", id=feed_id, updated=updated, entries=newest, base=read_site_url(root) or "")


def _write_matrix(folder: Path) -> IndexEntry:
    """Write one matrix's page, badge and index entry, and return the entry."""
    fingerprint = _compute_fingerprint(folder)
    results = read_results(folder)
    status = compute_status(results)
    history = read_history(folder, results)
    findings = build_finding_views(results)
    write_page(folder, results, status, history, findings)
    write_own(folder / "badge.svg", _render_badge(status))
    shown = []
    for view in sorted(findings, key=lambda view: all(cell.expected for cell in view.cells))[:_MAX_FINDINGS]:
        best_fix = next((f"{fix.text} ({fix.coverage})" for fix in view.fixes), None)
        shown.append((view.finding.text, view.finding.fix or best_fix))
    entry = IndexEntry(
        made_from=fingerprint,
        name=folder.name,
        title=matrix_title(results),
        platform=f"{results.host.os} {results.host.arch}",
        verdict=status,
        last_run=results.finished or results.started,
        findings=shown,
        more_findings=len(findings) - len(shown),
        entries=[_build_feed_entry(results, folder.name, event) for event in history.events],
    )
    atomic_write(folder / _ENTRY_FILE, msgspec.json.encode(entry))
    return entry


def _render_badge(status: MatrixStatus) -> str:
    """Return the SVG for a README. It shows the oldest result's date, because an image cannot turn stale later."""
    texts = [("envdoctor", "#2b303a"), (status.short_text, _COLOURS[status.tone]), (status.oldest[:10], "#565d68")]
    parts, left = [], 0
    for text, colour in texts:
        width = round(len(text) * _PIXELS_PER_LETTER) + _PADDING
        parts.append({"text": text, "colour": colour, "left": left, "width": width, "length": width - _PADDING})
        left += width
    return render("badge.svg", parts=parts, width=left, label=" · ".join([f"envdoctor: {status.text}", *status.facts]))
