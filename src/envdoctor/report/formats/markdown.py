"""GitHub-flavoured Markdown, short enough for a job summary or a comment in a bug thread."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from envdoctor.report.site_url import read_site_url
from envdoctor.report.views.events import Event, latest_events
from envdoctor.report.views.findings import FindingView, build_finding_views, build_notices
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.marks import flags_of
from envdoctor.report.views.status import compute_status
from envdoctor.report.views.wording import configuration, format_time, join_limited, run_command, title_of, web_link
from envdoctor.results.model import Results
from envdoctor.util.text import one_line, pluralize

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_GRID_CHARACTERS = 15_000
_MAX_ITEMS = 10
_LONGEST_TEXT = 600
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//|\w+:)|(?<=www)\.")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")


def markdown(matrices: Sequence[tuple[Results, Path]], site_url: str | None = None) -> str:
    room = _MAX_CHARACTERS // max(len(matrices), 1)
    sections: list[str] = []
    for results, folder in matrices:
        site = site_url or read_site_url(folder.parent)
        page = web_link(site and f"{site.rstrip('/')}/{quote(folder.name)}/index.html")
        sections += _within(room, _blocks(results, page))
    return "\n\n".join(sections) + "\n"


def _within(room: int, blocks: Iterable[str]) -> Iterator[str]:
    for block in blocks:
        room -= len(block) + 2
        if room < 0:
            yield "The rest is in the full report."
            return
        yield block


def _shortened(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def _text(text: str) -> str:
    """GitHub finds mentions after it has undone escapes, so a word joiner parts each @ from its name."""
    escaped = _MARKUP.sub(r"\\\g<0>", _shortened(text)).replace("@", "@\u2060")
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _link(label: str, url: str) -> str:
    return f"[{label}]({quote(url, safe=':/?#@!$&*+,;=%')})"


def _blocks(results: Results, page: str | None) -> Iterator[str]:
    verdict = compute_status(results)
    facts = [
        f"**{verdict.text}**",
        *(f"{number:,} {mark.word}" for mark, number in verdict.tally if mark.tone in ("uninstallable", "unknown")),
        verdict.unexpected and f"{verdict.unexpected:,} unexpected",
        verdict.newest and f"measured {format_time(verdict.newest)}",
        page and _link("full report", page),
    ]
    yield f"## {_text(title_of(results))}"
    yield " · ".join(str(fact) for fact in facts if fact)
    yield from (f"> {warning}" for warning in verdict.warnings)
    yield from _list("Since the run before", "change", [_event(event) for event in latest_events(results)])
    yield from _list("Findings", "finding", [_finding(diagnosis) for diagnosis in build_finding_views(results)])
    asides = [
        _item(f"{aside.heading}: {_text(join_limited(aside.configurations, 3, '; '))}", _summary(aside.reason))
        for aside in build_notices(results)
    ]
    yield from _list("Also worth knowing", "reason", asides)
    yield from _grid(results)
    if results.findings:
        yield f"Reproduce: {_code(one_line(run_command(results, results.findings[0].example)))}"


def _summary(text: str) -> str | None:
    return _code(shown) if (shown := _shortened(text)) else None


def _item(first: str, *details: str | None) -> str:
    return "\n".join([f"- {first}", *(f"  - {detail}" for detail in details if detail)])


def _list(heading: str, noun: str, items: list[str]) -> Iterator[str]:
    if items:
        rest = [f"- and {pluralize(len(items) - _MAX_ITEMS, f'more {noun}')}"] if len(items) > _MAX_ITEMS else []
        yield "\n".join([f"### {heading}", "", *items[:_MAX_ITEMS], *rest])


def _event(event: Event) -> str:
    return _item(
        f"**{event.heading}:** {_text(join_limited(event.configurations, 3, '; '))}",
        _summary(event.summary),
        " · ".join(f"{label}: {_text(build)}" for label, build in event.builds),
        f"Packages: {_text(join_limited(event.packages, 6))}" if event.packages else None,
    )


def _finding(diagnosis: FindingView) -> str:
    finding = diagnosis.finding
    remedies = [
        _text(f"{remedy.text} ({remedy.reach})")
        + (f"; with it: {_text(join_limited(remedy.packages, 6))}" if remedy.packages else "")
        for remedy in diagnosis.remedies
    ]
    link = web_link(finding.link)
    return _item(
        f"**{_text(finding.text)}** ({diagnosis.extent})",
        _summary(finding.summary),
        finding.note and _text(finding.note),
        finding.fix and f"Fix: {_text(finding.fix)}",
        *remedies,
        link and _link(_text(link), link),
    )


def _grid(results: Results) -> Iterator[str]:
    layout = build_layout(results)
    tables = "\n\n".join(_tables(layout))
    if len(tables) > _MAX_GRID_CHARACTERS:
        yield f"The grid of {len(results.cells):,} configurations is in the full report."
    elif tables:
        yield f"### Every configuration\n\n{tables}"
        yield from [f"With {_text(configuration(layout.fixed))}."] if layout.fixed else []


def _tables(layout: Layout) -> Iterator[str]:
    for panel in layout.panels:
        yield from [f"**{_text(configuration(panel.values))}**"] if panel.values else []
        head = [f"{layout.row_axis} ↓ {layout.column_axis} →", *layout.varying[layout.column_axis or ""]]
        yield _table(head, [[_text(value), *map(_slot, slots)] for value, slots in panel.rows])
    if layout.listed:
        axes = layout.listed_axes
        rows = [[*(_text(values.get(axis, "")) for axis in axes), _slot(slot)] for values, slot in layout.listed]
        yield _table([*axes, "result"], rows)


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [[*map(_text, head)], ["---"] * len(head), *rows])


def _slot(slot: Slot) -> str:
    text = _text(f"{slot.mark.glyph} {slot.mark.word}")
    flags = ", ".join(flag.name for flag in flags_of(slot.cell)) if slot.cell else ""
    return (f"**{text}**" if slot.mark.tone in ("crash", "fail") else text) + (f" ({flags})" if flags else "")
