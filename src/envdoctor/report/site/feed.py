"""The Atom feed: an entry for each regression, fix or changed failure, and none for a night when nothing moved."""

import uuid
from collections.abc import Iterable
from urllib.parse import quote

from msgspec import Struct

from envdoctor.report.site.templating import render
from envdoctor.report.views.history import DatedEvent
from envdoctor.report.views.wording import join_limited, title_of
from envdoctor.results.model import Results, Timestamp

_MAX_ENTRIES = 200
_NEVER = "1970-01-01T00:00:00Z"


class Entry(Struct, frozen=True):
    """`link` is relative to the site's root."""

    id: str
    run: str
    at: Timestamp
    kind: str
    title: str
    lines: list[str]
    link: str


def _urn(*parts: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, "\n".join(("envdoctor", *parts))).urn


def entry_of(results: Results, folder_name: str, dated: DatedEvent) -> Entry:
    event = dated.event
    lines = [
        event.summary,
        *(f"{label}: {build}" for label, build in event.builds),
        f"Packages: {join_limited(event.packages, 20)}" if event.packages else "",
        f"In: {join_limited(event.configurations, 20, '; ')}",
    ]
    return Entry(
        # Only what a stored run never changes goes into an id, or readers would show the entry again.
        id=_urn(folder_name, dated.run, event.kind, event.changes[0].cell),
        run=dated.run,
        at=dated.at,
        kind=event.kind,
        title=f"{title_of(results)}: {event.subject} {event.kind}",
        lines=[line for line in lines if line],
        link=f"{quote(folder_name)}/index.html#run-{quote(dated.run)}",
    )


def feed(entries: Iterable[Entry], site_url: str | None) -> str:
    newest = sorted(entries, key=lambda entry: (entry.at, entry.run), reverse=True)[:_MAX_ENTRIES]
    updated = newest[0].at if newest else _NEVER
    return render("feed.xml", id=_urn(site_url or ""), updated=updated, entries=newest, base=site_url or "")
