"""Write the page of one matrix. It loads its cells' details from scripts (chunks), since fetch() fails on file://."""

import codecs
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

import msgspec
from markupsafe import Markup, escape
from msgspec.structs import replace

from envdoctor.check.data.page import build_page_data
from envdoctor.outcome import Outcome
from envdoctor.report.site.templating import render
from envdoctor.report.views.commands import can_export, format_arguments, format_replay_arguments, list_missing_files
from envdoctor.report.views.findings import FindingView, build_notices
from envdoctor.report.views.history import History, Span, build_events
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.measurements import build_measurement_views
from envdoctor.report.views.status import Counts, MatrixStatus
from envdoctor.report.views.suites import build_suite_table, describe_counts, strip_parameters
from envdoctor.report.views.wording import (
    EXCLUDED,
    NOT_MEASURED,
    PENDING,
    cell_flags,
    cell_mark,
    describe_fix,
    describe_package_changes,
    explain_marks,
    is_failing,
    matrix_title,
    outcome_mark,
    take_turns,
    used_flags,
    web_link,
)
from envdoctor.results.document import RESULTS_FILE, find_main_log, read_excerpt, read_log
from envdoctor.results.failures import StackFrame, SuiteResult, ThreadStack
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, is_named_by_hash, remove
from envdoctor.util.own_files import write_own
from envdoctor.util.text import strip_control_codes

PAGE_FILE = "index.html"
_DATA_FOLDER = "data"
_CELLS_PER_CHUNK = 100
_MAX_TEXT_BYTES = 16_000
_MAX_PASSING_LOG_BYTES = 3_000
_MAX_FIXES = 5
_MAX_FAILED_TESTS = 100
_FIELDS_AS_STORED = ("outcome", "measured", "platform", "unconfirmed", "caveats", "frames", "dockerfile")


class _LogLinks:
    """Gives each log a link that a browser shows as UTF-8, even if the web server names no encoding.

    A log that is not plain ASCII is copied into the data folder, behind a byte order mark.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.links: dict[str, str] = {}

    def link(self, log: str | None) -> str | None:
        """Return the path to link to, relative to the matrix's folder."""
        if log and log not in self.links:
            copy = f"{_DATA_FOLDER}/{Path(log).name}"
            if not (self._folder / copy).is_file() and (data := read_log(self._folder, log)) and not data.isascii():
                atomic_write(self._folder / copy, codecs.BOM_UTF8 + data)
            self.links[log] = copy if (self._folder / copy).is_file() else log
        return log and self.links[log]


def write_page(
    folder: Path, results: Results, status: MatrixStatus, history: History, findings: list[FindingView]
) -> None:
    """Write the page and its data chunks, and remove the chunks that it no longer uses."""
    layout = build_layout(results)
    logs = _LogLinks(folder)
    chunks = [_write_chunk(folder, chunk) for chunk in _build_detail_chunks(folder, results, history, logs)]
    check_chunk = _write_chunk(folder, build_page_data(results))
    suite = build_suite_table(results, folder)
    tests_chunk = _write_chunk(folder, suite.rows) if suite else None
    positions = {cell.id: position for position, cell in enumerate(results.cells)}
    # A cell gets the letter of its first finding.
    letters = {cell.id: view.letter for view in reversed(findings) for cell in view.cells if findings[1:]}
    page = render(
        "matrix.html",
        results=results,
        title=matrix_title(results),
        status=status,
        history=history,
        events=build_events(results.changes, results.cells),
        findings=findings,
        notices=build_notices(results),
        layout=layout,
        suite=suite,
        measurements=build_measurement_views(results),
        chip=partial(_render_chip, positions, letters, logs),
        count=lambda slots: Counts(slot.cell for slot in slots if slot.cell).describe_table(),
        cell_link=lambda cell_id: f"#cell={quote(cell_id, safe='')}",
        cell_ids=positions,
        legend=explain_marks(slot.mark for slot in layout.slots),
        flags=used_flags(results.cells),
        data=_build_script_data(results, layout) | {"chunks": chunks, "doctor": check_chunk, "tests": tests_chunk},
    )
    write_own(folder / PAGE_FILE, page)
    current = {*chunks, check_chunk, tests_chunk, *logs.links.values()}
    for pattern in ("*.js", "*.txt", f"{PARTIAL_PREFIX}*"):
        for path in list(folder.glob(f"{_DATA_FOLDER}/{pattern}")):
            if f"{_DATA_FOLDER}/{path.name}" not in current and (is_named_by_hash(path) or not path.suffix):
                remove(path)


def _render_chip(positions: dict[str, int], letters: dict[str, str], logs: _LogLinks, slot: Slot) -> Markup:
    """Return a cell's label (chip) in the grid. A template macro would take most of the time of a large page."""
    mark, cell, facts = slot
    text = f"{mark.glyph} {escape(strip_control_codes(mark.word))}"
    if cell is None:
        return Markup(f'<span class="chip {mark.tone}">{text}</span>')
    if letter := letters.get(cell.id):
        text += f' <b title="finding {letter}">{letter}</b>'
    for flag in cell_flags(cell):
        text += f' <i role="img" aria-label="{flag.name}">{flag.glyph}</i>'
    for fact in facts:
        text += f" <small>{escape(strip_control_codes(fact))}</small>"
    # Without JavaScript a cell leads to its log.
    target = escape(logs.link(find_main_log(cell)) or RESULTS_FILE)
    return Markup(f'<a class="chip {mark.tone}" data-cell="{positions[cell.id]}" href="{target}">{text}</a>')


def _build_script_data(results: Results, layout: Layout) -> dict[str, object]:
    """Return the data that the page's scripts read. `places` has each cell's position on each varying axis."""
    titles = {axis: info.title for axis, info in results.axis_info.items() if info.title}
    positions = {axis: {value: at for at, value in enumerate(values)} for axis, values in layout.varying.items()}
    in_panels = [slot.cell for panel in layout.panels for slot in panel.slots if slot.cell]
    places = {cell.id: [positions[axis][cell.values[axis]] for axis in positions] for cell in in_panels}
    return {
        "ids": [cell.id for cell in results.cells],
        "failing": [position for position, cell in enumerate(results.cells) if is_failing(cell)],
        "cellsPerChunk": _CELLS_PER_CHUNK,
        "axes": [{"name": axis, "title": titles.get(axis, axis), "values": layout.varying[axis]} for axis in positions],
        "labels": [(value, label) for (_, value), label in layout.labels.items()],
        "rows": layout.row_axis,
        "columns": layout.column_axis,
        "places": [places.get(cell.id) for cell in results.cells],
        "listed": [list(values.items()) for values, _ in layout.listed] if layout.panels else [],
        "order": list(results.axes),
        "values": list(results.axes.values()),
        "fixed": list(layout.fixed.items()),
        "excluded": [list(entry.items()) for entry in results.excluded],
        "pending": results.pending if layout.panels else [],
        "holes": {"excluded": EXCLUDED, "pending": PENDING, "other": NOT_MEASURED},
    }


def _write_chunk(folder: Path, content: object) -> str:
    """Write one chunk and return its path. The name is a content hash, so a new page never loads an old chunk."""
    # As one string, which parses faster than a literal and keeps a key named __proto__ an ordinary key.
    data = msgspec.json.encode(msgspec.json.encode(content).decode())
    name = f"{_DATA_FOLDER}/{hashlib.sha256(data).hexdigest()[:20]}.js"
    script = b"document.currentScript.deliver(" + data + b");\n"
    path = folder / name
    if not path.is_file() or path.stat().st_size != len(script):
        atomic_write(path, script)
    return name


def _build_detail_chunks(folder: Path, results: Results, history: History, logs: _LogLinks) -> Iterator[object]:
    """Yield the content of each chunk, for _CELLS_PER_CHUNK cells at a time."""
    for start in range(0, len(results.cells), _CELLS_PER_CHUNK):
        cells = results.cells[start : start + _CELLS_PER_CHUNK]
        lists: dict[bytes, int] = {}
        details = []
        for cell in cells:
            lock = _describe_lock(cell.lock, lists)
            details.append(_describe_cell(results, cell, history.spans[cell.id], logs) | {"lock": lock})
        yield {"cells": details, "lists": [msgspec.Raw(each) for each in lists], "texts": _read_texts(folder, cells)}


def _describe_lock(lock: Lock, lists: dict[bytes, int]) -> Mapping[str, object]:
    """Return what was installed. Package lists are large and often equal, so each is stored once, in `lists`."""
    packages = []
    for kind, versions in lock.versions_by_kind().items():
        if versions:
            position = lists.setdefault(msgspec.json.encode(versions), len(lists))
            packages.append((kind, position))
    base = f"{lock.base} (made locally)" if lock.base and lock.base_made_locally else lock.base
    return {"base": base, "packages": packages, "built": lock.built_from_source}


def _read_texts(folder: Path, cells: Sequence[CellResult]) -> dict[str, str | None]:
    """Return an excerpt of each cell's log and Dockerfile, by path."""
    max_bytes = {}
    for cell in cells:
        max_bytes[find_main_log(cell)] = _MAX_PASSING_LOG_BYTES if cell.outcome is Outcome.PASS else _MAX_TEXT_BYTES
        max_bytes[cell.dockerfile] = _MAX_TEXT_BYTES
    return {log: read_excerpt(folder, log, size) for log, size in max_bytes.items() if log}


def _describe_tests(tests: SuiteResult, logs: _LogLinks) -> dict[str, object]:
    failures = [
        test.summary if test.outcome is Outcome.FAIL and test.name in test.summary else f"{test.name}: {test.summary}"
        for test in take_turns(tests.failures, lambda test: strip_parameters(test.name))[:_MAX_FAILED_TESTS]
    ]
    shown = {"failures": list(map(strip_control_codes, failures)), "more": len(tests.failures) - len(failures)}
    return {"counts": describe_counts(tests), "list": logs.link(tests.log), **shown}


def _describe_cell(results: Results, cell: CellResult, spans: list[Span], logs: _LogLinks) -> dict[str, object]:
    """Return the data that cell.js shows for one cell, without empty fields."""
    expectation = results.get_expectation(cell.expectation)
    met = expectation if cell.expected and not cell.outdated and cell.outcome.measured else None
    expected_outcomes = " or ".join(expectation.outcomes) if expectation else "pass"
    details = {
        "values": list(cell.values.items()),
        "mark": cell_mark(cell),
        "was": outcome_mark(cell.outcome, cell.signal).word if cell.outdated else None,
        "flags": cell_flags(cell),
        "engine": cell.engine or results.host.engine,
        "summary": strip_control_codes(cell.summary),
        "expected": None if cell.expected else expected_outcomes,
        "note": met and met.note,
        "fix": met and cell.outcome is not Outcome.PASS and met.fix,
        "link": met and web_link(met.link),
        "lapse": cell.lapse and replace(cell.lapse, log=logs.link(cell.lapse.log)),
        "doubtfulRuns": cell.doubtful_runs,
        "pythonFrames": cell.python_frames,
        "fixes": [
            {
                "cell": fix.cell,
                "text": describe_fix(fix.change, results),
                "packages": describe_package_changes(fix.packages),
            }
            for fix in cell.fixes[:_MAX_FIXES]
        ],
        "stack": _describe_stack(cell.stack),
        "pythonStack": _describe_stack(cell.python_stack),
        "threads": [_describe_thread(thread) for thread in cell.threads],
        "exceptions": [strip_control_codes(text) for text in cell.exceptions],
        "tests": cell.tests and _describe_tests(cell.tests, logs),
        "measurements": [
            (name, value, [each.measurements.get(name, "not measured") for each in cell.attempts])
            for name, value in cell.measurements.items()
        ],
        "artifacts": list(cell.artifacts.items()),
        "machine": list(cell.machine.items()),
        "readings": list(cell.readings.items()),
        "attempts": [
            (outcome_mark(each.outcome), each.exit, each.seconds, logs.link(each.log)) for each in cell.attempts
        ],
        "log": find_main_log(cell),
        "dockerfileLink": logs.link(cell.dockerfile),
        "history": [
            (outcome_mark(span.outcome, span.signal), span.flaky, span.first, span.last, span.runs) for span in spans
        ],
        "replay": cell.recipe and strip_control_codes(format_replay_arguments(results, cell)),
        "exportArguments": can_export(cell) and strip_control_codes(format_arguments(cell, "--out", "repro")),
        "missingFiles": list_missing_files(results, cell),
    }
    details |= {name: getattr(cell, name) for name in _FIELDS_AS_STORED}
    return {key: value for key, value in details.items() if value}


def _describe_thread(thread: ThreadStack) -> dict[str, object]:
    title = f"{thread.process} (process {thread.pid}), {thread.name}"
    if thread.count > 1:
        title += f" and {thread.count - 1} more like it"
    return {
        "title": strip_control_codes(f"{title}: {thread.state}"),
        "stack": _describe_stack(thread.stack),
        "pythonStack": _describe_stack(thread.python_stack),
    }


def _describe_stack(stack: Sequence[StackFrame]) -> list[tuple[str, str, str, bool]]:
    """Return the name, the place and the source line of each frame, and whether it is the runtime's."""
    rows = []
    for frame in stack:
        place = []
        if frame.file:
            place.append(f"{frame.file}:{frame.line}" if frame.line else frame.file)
        elif frame.library:
            place.append(frame.library)
        if frame.package:
            place.append(f"from {frame.package}")
        if frame.inlined:
            place.append("inlined")
        name, where, source = map(strip_control_codes, (frame.function or "(no name)", ", ".join(place), frame.source))
        rows.append((name, where, source, frame.runtime))
    return rows
