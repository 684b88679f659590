"""Render the Atom feed: one entry for each regression, fix or changed failure."""

import uuid
from collections.abc import Iterable
from urllib.parse import quote

from msgspec import Struct

from envdoctor.report.site.templating import render
from envdoctor.report.views.history import DatedEvent
from envdoctor.report.views.wording import matrix_title
from envdoctor.results.model import Results, Timestamp
from envdoctor.util.text import join_limited

_MAX_ENTRIES = 200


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


def build_feed_entry(results: Results, folder_name: str, dated: DatedEvent) -> FeedEntry:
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
