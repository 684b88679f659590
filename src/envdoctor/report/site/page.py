"""One matrix's page."""

from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup, escape

from envdoctor.check.data.page import page_data
from envdoctor.report.site.cell_details import CELLS_PER_CHUNK, DATA_FOLDER, detail_chunks, write_chunk
from envdoctor.report.site.templating import render
from envdoctor.report.views import marks
from envdoctor.report.views.events import latest_events
from envdoctor.report.views.findings import FindingView, build_finding_views, build_notices
from envdoctor.report.views.history import History
from envdoctor.report.views.layout import Layout, Slot, build_layout
from envdoctor.report.views.logs import main_log
from envdoctor.report.views.status import MatrixStatus
from envdoctor.report.views.wording import title_of
from envdoctor.results.document import RESULTS_FILE
from envdoctor.results.model import Results
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, remove
from envdoctor.util.text import strip_control_codes

PAGE_FILE = "index.html"


def write_page(folder: Path, results: Results, verdict: MatrixStatus, history: History) -> None:
    layout = build_layout(results)
    diagnoses = build_finding_views(results)
    chunks = [write_chunk(folder, chunk) for chunk in detail_chunks(folder, results, history)]
    doctor = write_chunk(folder, page_data(results))
    chips = _Chips(results, diagnoses)
    page = render(
        "matrix.html",
        results=results,
        title=title_of(results),
        verdict=verdict,
        history=history,
        events=latest_events(results),
        diagnoses=diagnoses,
        asides=build_notices(results),
        layout=layout,
        chip=chips.chip,
        cell_link=_cell_link,
        cell_ids={cell.id for cell in results.cells},
        legend=_legend(layout),
        flags=list(dict.fromkeys(flag for cell in results.cells for flag in marks.flags_of(cell))),
        data=_script_data(results, layout) | {"chunks": chunks, "doctor": doctor},
    )
    atomic_write(folder / PAGE_FILE, page)
    current = {folder / name for name in (*chunks, doctor)}
    for path in {*folder.glob(f"{DATA_FOLDER}/*.js"), *folder.glob(f"{DATA_FOLDER}/{PARTIAL_PREFIX}*")} - current:
        remove(path)


def _cell_link(cell_id: str) -> str:
    return f"#cell={quote(cell_id, safe='')}"


class _Chips:
    """A cell's markup. It is made here because a template's macro would take most of a large page's time."""

    def __init__(self, results: Results, diagnoses: list[FindingView]) -> None:
        self._positions = {cell.id: position for position, cell in enumerate(results.cells)}
        lettered = reversed(diagnoses) if len(diagnoses) > 1 else ()
        self._letters = {cell.id: diagnosis.letter for diagnosis in lettered for cell in diagnosis.cells}

    def chip(self, slot: Slot) -> Markup:
        mark, cell = slot
        text = f"{mark.glyph} {escape(strip_control_codes(mark.word))}"
        if cell is None:
            return Markup(f'<span class="chip {mark.tone}">{text}</span>')
        if letter := self._letters.get(cell.id):
            text += f' <b title="finding {letter}">{letter}</b>'
        for flag in marks.flags_of(cell):
            text += f' <i role="img" aria-label="{flag.name}">{flag.glyph}</i>'
        # Without JavaScript a cell leads to its log.
        target = escape(main_log(cell) or RESULTS_FILE)
        return Markup(f'<a class="chip {mark.tone}" data-cell="{self._positions[cell.id]}" href="{target}">{text}</a>')


def _legend(layout: Layout) -> list[tuple[marks.Mark, str]]:
    shown: dict[marks.Tone, dict[marks.Mark, None]] = {tone: {} for tone in marks.MEANINGS}
    for slot in layout.slots():
        shown[slot.mark.tone][slot.mark] = None
    return [
        (next(iter(found))._replace(word=", ".join(mark.word for mark in found)), marks.MEANINGS[tone])
        for tone, found in shown.items()
        if found
    ]


def _script_data(results: Results, layout: Layout) -> dict[str, object]:
    titles = {axis: info.title for axis, info in results.axis_info.items() if info.title}
    positions = {axis: {value: i for i, value in enumerate(values)} for axis, values in layout.varying.items()}
    in_panels = {slot.cell.id for panel in layout.panels for _, row in panel.rows for slot in row if slot.cell}
    return {
        "ids": [cell.id for cell in results.cells],
        "cellsPerChunk": CELLS_PER_CHUNK,
        "axes": [{"name": axis, "title": titles.get(axis, axis), "values": layout.varying[axis]} for axis in positions],
        "rows": layout.row_axis,
        "columns": layout.column_axis,
        "places": [
            [positions[axis][cell.values[axis]] for axis in positions] if cell.id in in_panels else None
            for cell in results.cells
        ],
        "order": list(results.axes),
        "values": list(results.axes.values()),
        "fixed": list(layout.fixed.items()),
        "excluded": [list(entry.items()) for entry in results.excluded],
        "pending": results.pending if layout.panels else [],
        "holes": {"excluded": marks.EXCLUDED, "pending": marks.PENDING, "other": marks.NOT_MEASURED},
    }
