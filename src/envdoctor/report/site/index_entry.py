"""Cache what the index and the feed need from one matrix, so that a run need not read other matrices' history."""

from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.report.site.feed import FeedEntry, build_feed_entry
from envdoctor.report.views.findings import FindingView
from envdoctor.report.views.history import History
from envdoctor.report.views.status import MatrixStatus, is_stale
from envdoctor.report.views.wording import matrix_title
from envdoctor.results.document import RESULTS_FILE, find_run_files
from envdoctor.results.model import Results, Timestamp
from envdoctor.util.fs import atomic_write, content_hash, read_json

_ENTRY_FILE = "data/digest.json"
_MAX_FINDINGS = 2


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
        entries=[build_feed_entry(results, folder.name, dated) for dated in history.events],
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
