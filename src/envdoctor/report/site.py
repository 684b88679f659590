"""The whole site, made from stored results alone."""

import logging
from pathlib import Path

from envdoctor.disk import write_whole
from envdoctor.errors import EnvdoctorError
from envdoctor.locks import held
from envdoctor.matrix.local_files import SITE_MARKER
from envdoctor.report.badge import badge
from envdoctor.report.digest import Digest, current_digest, state_of, write_digest
from envdoctor.report.feed import feed
from envdoctor.report.history import history_of
from envdoctor.report.page import PAGE_FILE, write_page
from envdoctor.report.site_listing import write_listing
from envdoctor.report.site_url import remember_url, remembered_url
from envdoctor.report.templating import render
from envdoctor.report.verdict import verdict_of
from envdoctor.results.document import matrix_folders, read_results

log = logging.getLogger(__name__)

_LOCK_FILE = ".site.lock"


def write_site(root: Path, *, site_url: str | None = None, only: str | None = None) -> list[str]:
    """With `only`, other matrices' pages are left alone unless they are behind their results.

    Returns why each matrix that cannot be read was left untouched.
    """
    try:
        # Whoever writes last has then read every other writer's results.
        with held(root / _LOCK_FILE):
            return _write(root, site_url, only)
    except OSError as error:
        raise EnvdoctorError(f"Cannot write the report at {error.filename or root}: {error.strerror}.") from None


def _write(root: Path, site_url: str | None, only: str | None) -> list[str]:
    for marker in (SITE_MARKER, ".nojekyll"):
        if not (root / marker).exists():
            write_whole(root / marker, "")
    if site_url:
        remember_url(root, site_url)
    digests, unreadable = [], {}
    for folder in matrix_folders(root):
        try:
            kept = current_digest(folder) if only not in (None, folder.name) else None
            digests.append(kept or _write_matrix(folder))
        except EnvdoctorError as error:
            log.warning("%s Its page is left as it was.", str(error).rstrip(".") + ".")
            unreadable[folder.name] = str(error)
    write_listing(root)
    entries = [entry for digest in digests for entry in digest.entries]
    write_whole(root / "feed.xml", feed(entries, remembered_url(root)))
    write_whole(root / PAGE_FILE, render("index.html", digests=digests, unreadable=list(unreadable)))
    return list(unreadable.values())


def _write_matrix(folder: Path) -> Digest:
    made_from = state_of(folder)
    results = read_results(folder)
    verdict = verdict_of(results)
    history = history_of(folder, results)
    write_page(folder, results, verdict, history)
    write_whole(folder / "badge.svg", badge(verdict))
    return write_digest(folder, made_from, results, verdict, history)
