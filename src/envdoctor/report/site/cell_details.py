"""What the page shows of an opened cell, in scripts that it loads on demand: fetch() fails on file://."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from envdoctor.outcome import Outcome
from envdoctor.report.views.history import History, Span
from envdoctor.report.views.logs import main_log, read_excerpt
from envdoctor.report.views.marks import flags_of, mark_of, outcome_mark
from envdoctor.report.views.wording import change_to, package_moves, replay_command, run_command, web_link
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.util.fs import atomic_write
from envdoctor.util.text import strip_control_codes

DATA_FOLDER = "data"
CELLS_PER_CHUNK = 100
_BYTES_OF_A_TEXT = 16_000
_BYTES_OF_A_PASS = 3_000
_MAX_FIXES = 5


def write_chunk(folder: Path, content: object) -> str:
    """Named by content, so that no browser pairs a new page with an old chunk."""
    # As one string, which parses faster than a literal and keeps a key named __proto__ an ordinary key.
    data = msgspec.json.encode(msgspec.json.encode(content).decode())
    name = f"{DATA_FOLDER}/{hashlib.sha256(data).hexdigest()[:20]}.js"
    script = b"document.currentScript.deliver(" + data + b");\n"
    path = folder / name
    if not path.is_file() or path.stat().st_size != len(script):
        atomic_write(path, script)
    return name


def detail_chunks(folder: Path, results: Results, history: History) -> Iterator[object]:
    for start in range(0, len(results.cells), CELLS_PER_CHUNK):
        cells = results.cells[start : start + CELLS_PER_CHUNK]
        lists: dict[bytes, int] = {}
        details = [
            _details(results, cell, history.spans[cell.id]) | {"lock": _installed(cell.lock, lists)} for cell in cells
        ]
        yield {"cells": details, "lists": [msgspec.Raw(each) for each in lists], "texts": _texts(folder, cells)}


def _installed(lock: Lock, lists: dict[bytes, int]) -> Mapping[str, object]:
    """Package lists are most of a cell's size and are often shared, so each is kept once, in `lists`."""
    kinds = {"pip": lock.pip, "conda": lock.conda, "apt": lock.apt, "git": lock.commits}
    return {
        "base": lock.base and lock.base + (" (made locally)" if lock.base_made_locally else ""),
        "packages": [
            (kind, lists.setdefault(msgspec.json.encode(versions), len(lists)))
            for kind, versions in kinds.items()
            if versions
        ],
        "built": lock.built_from_source,
    }


def _texts(folder: Path, cells: Sequence[CellResult]) -> dict[str, str | None]:
    wanted = {}
    for cell in cells:
        wanted[main_log(cell)] = _BYTES_OF_A_PASS if cell.outcome is Outcome.PASS else _BYTES_OF_A_TEXT
        wanted[cell.dockerfile] = _BYTES_OF_A_TEXT
    return {log: read_excerpt(folder, log, size) for log, size in wanted.items() if log}


def _details(results: Results, cell: CellResult, spans: list[Span]) -> dict[str, object]:
    index = cell.expectation
    expectation = results.expectations[index] if index is not None and 0 <= index < len(results.expectations) else None
    foreseen = expectation if cell.expected and not cell.outdated and cell.outcome.measured else None
    details = {
        "values": list(cell.values.items()),
        "outcome": cell.outcome,
        "mark": mark_of(cell),
        "was": outcome_mark(cell.outcome, cell.signal).word if cell.outdated else None,
        "flags": flags_of(cell),
        "measured": cell.measured,
        "platform": cell.platform,
        "summary": strip_control_codes(cell.summary),
        "expected": None if cell.expected else " or ".join(expectation.outcomes) if expectation else "pass",
        "note": foreseen and foreseen.note,
        "fix": foreseen and cell.outcome is not Outcome.PASS and foreseen.fix,
        "link": foreseen and web_link(foreseen.link),
        "lapse": cell.lapse,
        "caveats": cell.caveats,
        "fixes": [
            {"cell": fix.cell, "text": f"Change {change_to(fix.change)}", "packages": package_moves(fix.packages)}
            for fix in cell.fixes[:_MAX_FIXES]
        ],
        "frames": cell.frames,
        "pythonFrames": cell.python_frames,
        "readings": list(cell.readings.items()),
        "attempts": [(outcome_mark(each.outcome), each.exit, each.seconds, each.log) for each in cell.attempts],
        "log": main_log(cell),
        "dockerfile": cell.dockerfile,
        "history": [
            (outcome_mark(span.outcome, span.signal), span.flaky, span.first, span.last, span.runs) for span in spans
        ],
        "run": strip_control_codes(run_command(results, cell.id)),
        "replay": strip_control_codes(replay_command(cell.id)) if cell.recipe and cell.outcome.measured else None,
    }
    return {key: value for key, value in details.items() if value}
