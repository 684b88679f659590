"""What the index and the feed need of one matrix. It is kept in its folder, so that a run reads no other's history."""

from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.report.site.feed import Entry, entry_of
from envdoctor.report.views.history import History
from envdoctor.report.views.status import MatrixStatus
from envdoctor.report.views.wording import title_of
from envdoctor.results.document import RESULTS_FILE, run_files
from envdoctor.results.model import Results
from envdoctor.util.fs import atomic_write, content_hash

_DIGEST_FILE = "data/digest.json"
_MAX_FINDINGS = 2


class IndexEntry(Struct, frozen=True):
    """`made_from` stands for the stored files as they were when it was made."""

    made_from: str
    name: str
    title: str
    platform: str
    verdict: MatrixStatus
    findings: list[str]
    more_findings: int
    entries: list[Entry]


def state_of(folder: Path) -> str:
    stored = (folder / RESULTS_FILE).stat()
    return content_hash(folder.name, stored.st_size, stored.st_mtime_ns, [path.name for path in run_files(folder)])


def write_index_entry(
    folder: Path, made_from: str, results: Results, verdict: MatrixStatus, history: History
) -> IndexEntry:
    digest = IndexEntry(
        made_from=made_from,
        name=folder.name,
        title=title_of(results),
        platform=f"{results.host.os} {results.host.arch}",
        verdict=verdict,
        findings=[finding.text for finding in results.findings[:_MAX_FINDINGS]],
        more_findings=len(results.findings[_MAX_FINDINGS:]),
        entries=[entry_of(results, folder.name, dated) for dated in history.events],
    )
    atomic_write(folder / _DIGEST_FILE, msgspec.json.encode(digest))
    return digest


def read_index_entry(folder: Path) -> IndexEntry | None:
    try:
        digest = msgspec.json.decode((folder / _DIGEST_FILE).read_bytes(), type=IndexEntry)
        return digest if digest.made_from == state_of(folder) else None
    except (OSError, ValueError):
        return None
