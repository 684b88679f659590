"""Write the details of each cell as scripts (chunks) that the page loads on demand. fetch() fails on file://."""

import codecs
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envdoctor.outcome import Outcome
from envdoctor.report.views.commands import (
    can_export,
    format_export_arguments,
    format_replay_arguments,
    list_missing_files,
)
from envdoctor.report.views.differences import take_turns
from envdoctor.report.views.history import History, Span
from envdoctor.report.views.marks import cell_flags, cell_mark, outcome_mark
from envdoctor.report.views.suites import describe_counts, strip_parameters
from envdoctor.report.views.wording import describe_fix, describe_package_changes, web_link
from envdoctor.results.failures import StackFrame, SuiteResult, ThreadStack
from envdoctor.results.logs import find_main_log, read_excerpt, read_log
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.util.fs import atomic_write
from envdoctor.util.text import strip_control_codes

DATA_FOLDER = "data"
CELLS_PER_CHUNK = 100
_MAX_TEXT_BYTES = 16_000
_MAX_PASSING_LOG_BYTES = 3_000
_MAX_FIXES = 5
_MAX_FAILED_TESTS = 100


class LogLinks:
    """Gives each log a link that a browser shows as UTF-8, even if the web server names no encoding.

    A log that is not plain ASCII is copied into the data folder, behind a byte order mark.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.links: dict[str, str] = {}

    def link(self, log: str | None) -> str | None:
        """Return the path to link to, relative to the matrix's folder."""
        if log is None:
            return None
        if log not in self.links:
            self.links[log] = self._copy_if_needed(log)
        return self.links[log]

    def _copy_if_needed(self, log: str) -> str:
        copy = f"{DATA_FOLDER}/{Path(log).name}"
        if not (self._folder / copy).is_file():
            data = read_log(self._folder, log)
            if data is None or data.isascii():
                return log
            atomic_write(self._folder / copy, codecs.BOM_UTF8 + data)
        return copy


def write_chunk(folder: Path, content: object) -> str:
    """Write one chunk and return its path. The name is a content hash, so a new page never loads an old chunk."""
    # As one string, which parses faster than a literal and keeps a key named __proto__ an ordinary key.
    data = msgspec.json.encode(msgspec.json.encode(content).decode())
    name = f"{DATA_FOLDER}/{hashlib.sha256(data).hexdigest()[:20]}.js"
    script = b"document.currentScript.deliver(" + data + b");\n"
    path = folder / name
    if not path.is_file() or path.stat().st_size != len(script):
        atomic_write(path, script)
    return name


def build_detail_chunks(folder: Path, results: Results, history: History, logs: LogLinks) -> Iterator[object]:
    """Yield the content of each chunk, for CELLS_PER_CHUNK cells at a time."""
    for start in range(0, len(results.cells), CELLS_PER_CHUNK):
        cells = results.cells[start : start + CELLS_PER_CHUNK]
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
    base = lock.base
    if base and lock.base_made_locally:
        base += " (made locally)"
    return {"base": base, "packages": packages, "built": lock.built_from_source}


def _read_texts(folder: Path, cells: Sequence[CellResult]) -> dict[str, str | None]:
    """Return an excerpt of each cell's log and Dockerfile, by path."""
    max_bytes = {}
    for cell in cells:
        max_bytes[find_main_log(cell)] = _MAX_PASSING_LOG_BYTES if cell.outcome is Outcome.PASS else _MAX_TEXT_BYTES
        max_bytes[cell.dockerfile] = _MAX_TEXT_BYTES
    return {log: read_excerpt(folder, log, size) for log, size in max_bytes.items() if log}


def _describe_tests(tests: SuiteResult, logs: LogLinks) -> dict[str, object]:
    failures = [
        test.summary if test.outcome is Outcome.FAIL and test.name in test.summary else f"{test.name}: {test.summary}"
        for test in take_turns(tests.failures, lambda test: strip_parameters(test.name))[:_MAX_FAILED_TESTS]
    ]
    shown = {"failures": list(map(strip_control_codes, failures)), "more": len(tests.failures) - len(failures)}
    return {"counts": describe_counts(tests), "list": logs.link(tests.log), **shown}


def _describe_cell(results: Results, cell: CellResult, spans: list[Span], logs: LogLinks) -> dict[str, object]:
    """Return the data that cell.js shows for one cell, without empty fields."""
    index = cell.expectation
    expectation = results.expectations[index] if index is not None and 0 <= index < len(results.expectations) else None
    met = expectation if cell.expected and not cell.outdated and cell.outcome.measured else None
    expected_outcomes = " or ".join(expectation.outcomes) if expectation else "pass"
    details = {
        "values": list(cell.values.items()),
        "outcome": cell.outcome,
        "mark": cell_mark(cell),
        "was": outcome_mark(cell.outcome, cell.signal).word if cell.outdated else None,
        "flags": cell_flags(cell),
        "measured": cell.measured,
        "platform": cell.platform,
        "engine": cell.engine or results.host.engine,
        "summary": strip_control_codes(cell.summary),
        "expected": None if cell.expected else expected_outcomes,
        "note": met and met.note,
        "fix": met and cell.outcome is not Outcome.PASS and met.fix,
        "link": met and web_link(met.link),
        "lapse": cell.lapse and replace(cell.lapse, log=logs.link(cell.lapse.log)),
        "unconfirmed": cell.unconfirmed,
        "caveats": cell.caveats,
        "doubtfulRuns": cell.doubtful_runs,
        "fixes": [
            {
                "cell": fix.cell,
                "text": describe_fix(fix.change, results),
                "packages": describe_package_changes(fix.packages),
            }
            for fix in cell.fixes[:_MAX_FIXES]
        ],
        "frames": cell.frames,
        "pythonFrames": cell.python_frames,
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
        "dockerfile": cell.dockerfile,
        "dockerfileLink": logs.link(cell.dockerfile),
        "history": [
            (outcome_mark(span.outcome, span.signal), span.flaky, span.first, span.last, span.runs) for span in spans
        ],
        "replay": cell.recipe and strip_control_codes(format_replay_arguments(results, cell)),
        "exportArguments": can_export(cell) and strip_control_codes(format_export_arguments(cell)),
        "missingFiles": list_missing_files(results, cell),
    }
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
