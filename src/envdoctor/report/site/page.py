"""Write the page of one matrix."""

from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup, escape

from envdoctor.check.data.page import build_page_data
from envdoctor.report.site.cell_details import CELLS_PER_CHUNK, DATA_FOLDER, LogLinks, build_detail_chunks, write_chunk
from envdoctor.report.site.templating import render
from envdoctor.report.views import marks
from envdoctor.report.views.events import build_latest_events
from envdoctor.report.views.findings import FindingView, build_notices
from envdoctor.report.views.history import History
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.measurements import build_measurement_views
from envdoctor.report.views.status import Counts, MatrixStatus
from envdoctor.report.views.suites import build_suite_table
from envdoctor.report.views.wording import matrix_title
from envdoctor.results.document import RESULTS_FILE
from envdoctor.results.logs import find_main_log
from envdoctor.results.model import Results
from envdoctor.util.fs import PARTIAL_PREFIX, is_named_by_hash, remove
from envdoctor.util.own_files import write_own
from envdoctor.util.text import strip_control_codes

PAGE_FILE = "index.html"


def write_page(
    folder: Path, results: Results, status: MatrixStatus, history: History, findings: list[FindingView]
) -> None:
    """Write the page and its data chunks, and remove the chunks that it no longer uses."""
    layout = build_layout(results)
    logs = LogLinks(folder)
    chunks = [write_chunk(folder, chunk) for chunk in build_detail_chunks(folder, results, history, logs)]
    check_chunk = write_chunk(folder, build_page_data(results))
    suite = build_suite_table(results, folder)
    tests_chunk = write_chunk(folder, suite.rows) if suite else None
    chips = _ChipRenderer(results, findings, logs)
    page = render(
        "matrix.html",
        results=results,
        title=matrix_title(results),
        status=status,
        history=history,
        events=build_latest_events(results),
        findings=findings,
        notices=build_notices(results),
        layout=layout,
        suite=suite,
        measurements=build_measurement_views(results),
        chip=chips.chip,
        count=lambda slots: Counts(slot.cell for slot in slots if slot.cell).describe_table(),
        cell_link=lambda cell_id: f"#cell={quote(cell_id, safe='')}",
        cell_ids={cell.id for cell in results.cells},
        legend=marks.explain_marks(slot.mark for slot in layout.slots),
        flags=marks.used_flags(results.cells),
        data=_build_script_data(results, layout) | {"chunks": chunks, "doctor": check_chunk, "tests": tests_chunk},
    )
    write_own(folder / PAGE_FILE, page)
    current = {*chunks, check_chunk, tests_chunk, *logs.links.values()}
    for pattern in ("*.js", "*.txt", f"{PARTIAL_PREFIX}*"):
        for path in list(folder.glob(f"{DATA_FOLDER}/{pattern}")):
            if f"{DATA_FOLDER}/{path.name}" not in current and (is_named_by_hash(path) or not path.suffix):
                remove(path)


class _ChipRenderer:
    """Renders a cell's label (chip) in the grid. A template macro would take most of the time of a large page."""

    def __init__(self, results: Results, findings: list[FindingView], logs: LogLinks) -> None:
        self._logs = logs
        self._positions = {cell.id: position for position, cell in enumerate(results.cells)}
        # A cell gets the letter of its first finding.
        self._letters = {cell.id: view.letter for view in reversed(findings) for cell in view.cells if findings[1:]}

    def chip(self, slot: Slot) -> Markup:
        """Return the HTML for one slot."""
        mark, cell, facts = slot
        text = f"{mark.glyph} {escape(strip_control_codes(mark.word))}"
        if cell is None:
            return Markup(f'<span class="chip {mark.tone}">{text}</span>')
        if letter := self._letters.get(cell.id):
            text += f' <b title="finding {letter}">{letter}</b>'
        for flag in marks.cell_flags(cell):
            text += f' <i role="img" aria-label="{flag.name}">{flag.glyph}</i>'
        for fact in facts:
            text += f" <small>{escape(strip_control_codes(fact))}</small>"
        # Without JavaScript a cell leads to its log.
        target = escape(self._logs.link(find_main_log(cell)) or RESULTS_FILE)
        return Markup(f'<a class="chip {mark.tone}" data-cell="{self._positions[cell.id]}" href="{target}">{text}</a>')


def _build_script_data(results: Results, layout: Layout) -> dict[str, object]:
    """Return the data that the page's scripts read. `places` has each cell's position on each varying axis."""
    titles = {axis: info.title for axis, info in results.axis_info.items() if info.title}
    positions = {axis: {value: at for at, value in enumerate(values)} for axis, values in layout.varying.items()}
    in_panels = [slot.cell for panel in layout.panels for slot in panel.slots if slot.cell]
    places = {cell.id: [positions[axis][cell.values[axis]] for axis in positions] for cell in in_panels}
    return {
        "ids": [cell.id for cell in results.cells],
        "failing": [position for position, cell in enumerate(results.cells) if marks.is_failing(cell)],
        "cellsPerChunk": CELLS_PER_CHUNK,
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
        "holes": {"excluded": marks.EXCLUDED, "pending": marks.PENDING, "other": marks.NOT_MEASURED},
    }
