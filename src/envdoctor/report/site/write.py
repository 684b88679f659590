"""Write the whole site from stored results."""

import logging
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.report.site.index_entry import (
    IndexEntry,
    read_index_entry,
    render_feed,
    results_fingerprint,
    write_index_entry,
)
from envdoctor.report.site.page import PAGE_FILE, write_page
from envdoctor.report.site.templating import render
from envdoctor.report.site_url import get_or_create_site_id, read_site_url, save_site_url
from envdoctor.report.views.findings import build_finding_views
from envdoctor.report.views.history import read_history
from envdoctor.report.views.status import MatrixStatus, compute_status
from envdoctor.results.document import find_matrix_folders, read_results, write_listing
from envdoctor.util import clock
from envdoctor.util.file_lock import file_lock
from envdoctor.util.fs import atomic_write
from envdoctor.util.own_files import SITE_MARKER, write_own

log = logging.getLogger(__name__)

_LOCK_FILE = ".site.lock"
_COLOURS = {"pass": "#1a7f45", "crash": "#c0262d", "fail": "#a85400", "unknown": "#666d78"}
_PIXELS_PER_LETTER = 6.5
_PADDING = 12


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
            cached = read_index_entry(folder) if only not in (None, folder.name) else None
            matrices.append(cached or _write_matrix(folder))
        except EnvdoctorError as error:
            log.warning("%s Its page is left as it was.", str(error).rstrip(".") + ".")
            unreadable[folder.name] = str(error)
    write_listing(root)
    entries = [entry for matrix in matrices for entry in matrix.entries]
    last_run = max((matrix.last_run for matrix in matrices), default=clock.format_timestamp(clock.now()))
    write_own(root / "feed.xml", render_feed(entries, get_or_create_site_id(root), read_site_url(root), last_run))
    matrices.sort(key=lambda matrix: matrix.urgency, reverse=True)
    write_own(root / PAGE_FILE, render("index.html", matrices=matrices, unreadable=list(unreadable)))
    return list(unreadable.values())


def _write_matrix(folder: Path) -> IndexEntry:
    """Write one matrix's page and badge, and return its index entry."""
    fingerprint = results_fingerprint(folder)
    results = read_results(folder)
    status = compute_status(results)
    history = read_history(folder, results)
    findings = build_finding_views(results)
    write_page(folder, results, status, history, findings)
    write_own(folder / "badge.svg", _render_badge(status))
    return write_index_entry(folder, fingerprint, results, status, history, findings)


def _render_badge(status: MatrixStatus) -> str:
    """Return the SVG for a README. It shows the oldest result's date, because an image cannot turn stale later."""
    texts = [("envdoctor", "#2b303a"), (status.short_text, _COLOURS[status.tone]), (status.oldest[:10], "#565d68")]
    parts, left = [], 0
    for text, colour in texts:
        width = round(len(text) * _PIXELS_PER_LETTER) + _PADDING
        parts.append({"text": text, "colour": colour, "left": left, "width": width, "length": width - _PADDING})
        left += width
    return render("badge.svg", parts=parts, width=left, label=" · ".join([f"envdoctor: {status.text}", *status.facts]))
