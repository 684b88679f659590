"""Read the parts of one matrix on one platform, and join them with the results that were stored before."""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.cells import sort_cells
from envdoctor.evidence.expect import apply_expectation
from envdoctor.history.cell_history import history_key
from envdoctor.matrix.model import cell_id
from envdoctor.matrix.selectors import matches
from envdoctor.results.document import RESULTS_FILE, find_matrix_folders, find_run_files, read_results
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store, read_latest
from envdoctor.runner.cell_results import merge_result
from envdoctor.util import clock
from envdoctor.util.grouping import group_by
from envdoctor.util.versions import sort_key

log = logging.getLogger(__name__)

# Longer than the wait before a failed shard is tried again, and shorter than that between two nights.
_MAX_SHARD_AGE = timedelta(hours=12)
_MAX_LISTED_SHARDS = 10


class Part(Struct, frozen=True):
    """The results of one matrix from one shard or machine, and the folder that holds their logs."""

    results: Results
    folder: Path

    @property
    def platform(self) -> str:
        """Return the platform that the part ran on."""
        return self.results.host.platform

    @property
    def matrix(self) -> str:
        """Return the matrix's name, without the `@platform` that an earlier merge added."""
        return self.results.name.removesuffix(f"@{self.platform}")


# A result for a cell, and the part that it comes from.
_Candidate = tuple[CellResult, Part]


def read_parts(source: Path) -> list[Part]:
    """Read the parts in `source`, which is a site's root or one matrix's folder."""
    folders = [source] if (source / RESULTS_FILE).is_file() else find_matrix_folders(source)
    return [Part(read_latest(folder) or read_results(folder), folder) for folder in folders]


def is_copy_of_site(part: Part, target: Path) -> bool:
    """Return whether the part's last run is already in `target`.

    A shard that starts from a copy of the site has every matrix in its folder, even those that it did not run.
    """
    runs = find_run_files(part.folder)
    if part.results.shard or not part.results.finished or not runs:
        return False
    in_site = target / "runs" / runs[-1].name
    return in_site.is_file() and in_site.read_bytes() == runs[-1].read_bytes()


def drop_stale_shards(parts: list[Part], stored: Results | None) -> list[Part]:
    """Remove shards from an earlier night, so that an old folder cannot hide a shard that did not run."""
    if stored is None or stored.finished is None:
        return parts
    newest = parts[-1]
    try:
        cutoff = clock.format_timestamp(datetime.fromisoformat(newest.results.started) - _MAX_SHARD_AGE)
    except (ValueError, OverflowError):
        raise EnvdoctorError(f"{newest.folder} is damaged: no run started at {newest.results.started}.") from None
    current = []
    for part in parts:
        ended = max(part.results.finished or "", part.results.started)
        if part.results.shard and ended <= stored.finished and ended < cutoff:
            log.warning("%s is left over from %s, and is not used.", part.folder, ended[:10])
        else:
            current.append(part)
    return current


def describe_shard_gaps(parts: list[Part]) -> list[str]:
    """Return a sentence for each missing shard, and one if the shards disagree. `parts` are oldest first."""
    shards = [part.results.shard for part in parts if part.results.shard]
    if not shards:
        return []
    count = shards[-1].count
    present = {shard.index for shard in shards if shard.count == count}
    missing = (index for index in range(1, count + 1) if index not in present)
    gaps = [f"Shard {index}/{count} is missing." for index in islice(missing, _MAX_LISTED_SHARDS)]
    if next(missing, None):
        gaps.append("More shards are missing.")
    if any(shard.grid != shards[-1].grid for shard in shards):
        gaps.append("The shards had different cells. Give each the same matrix and the same --discovered.")
    return gaps


def join_parts(parts: list[Part], stored: Results | None, store: Store) -> Results:
    """Return the joined results, and copy their logs into the store. `parts` are oldest first."""
    lead = _choose_lead(parts, stored)
    started = lead.started if lead is stored else parts[0].results.started
    origins = list(parts)
    before = {}
    if stored:
        stored = _rename_cells(stored, lead)
        origins.insert(0, Part(stored, store.folder))
        before = {cell.id: cell for cell in stored.cells}
    results = [(cell, origin) for origin in origins for cell in origin.results.cells]
    candidates = group_by(results, lambda candidate: candidate[0].id)
    current = _find_current_cells(lead, {name: found[-1][0] for name, found in candidates.items()})
    cells = {}
    for name, found in candidates.items():
        if name in current:
            cells[name] = _choose_result(found, before.get(name), lead, store)
    return replace(
        lead,
        started=started,
        cells=sort_cells(cells.values(), lead.axes),
        pending=_list_pending(parts, lead, cells, before),
        shard=None,
        changes=[change for part in parts for change in part.results.changes],
        sampled=lead.sampled or any(part.results.sampled for part in parts),
        files=_collect_files(cells.values(), origins),
    )


def find_fresh_cells(parts: list[Part]) -> set[str]:
    """Return the ids of the cells that the parts ran themselves, and did not keep from an earlier run."""
    runs = [part.results for part in parts]
    return {cell.id for run in runs for cell in run.cells if _get_last_try_time(cell) >= run.started}


def _rename_cells(stored: Results, lead: Results) -> Results:
    """Give the stored cells the ids that they have now, in case the axes are in another order."""
    if list(stored.axes) == list(lead.axes):
        return stored
    ids = [*(cell.id for cell in lead.cells), *lead.pending, *(lead.shard.grid if lead.shard else ())]
    new_ids = {history_key(name): name for name in ids}
    cells = [replace(cell, id=new_ids.get(history_key(cell.id), cell.id)) for cell in stored.cells]
    return replace(stored, cells=cells)


def _collect_files(cells: Iterable[CellResult], origins: list[Part]) -> dict[str, str]:
    """Return the embedded files that the cells use, by digest."""
    used: set[str | None] = set()
    for cell in cells:
        if cell.recipe:
            used.update(file.digest for file in cell.recipe.local_files)
        used.update((cell.read_files or {}).values())
    files: dict[str, str] = {}
    for origin in reversed(origins):
        files |= origin.results.files
    return {digest: text for digest, text in files.items() if digest in used}


def _choose_lead(parts: list[Part], stored: Results | None) -> Results:
    """Return the results that define the matrix: the newest, or the shard that discovered the newest versions."""
    newest = parts[-1].results
    if stored and stored.started > newest.started:
        return stored
    if not newest.shard:
        return newest
    shards = [part.results for part in reversed(parts) if part.results.shard]
    return max(shards, key=_rank_discoveries)


def _rank_discoveries(results: Results) -> list[tuple[str, str, Any]]:
    """Return a sort key that is greater for results with newer discovered versions."""
    keys = []
    for axis, info in results.axis_info.items():
        for value, value_info in info.values.items():
            if value_info.group is not None and (key := sort_key(value, info.order)) is not None:
                keys.append((axis, value_info.group, key))
    return sorted(keys, reverse=True)


def _find_current_cells(lead: Results, cells: dict[str, CellResult]) -> set[str]:
    """Return the ids of the cells that are still in the matrix.

    A run with --only or --pairwise does not list every cell, so the others are checked against its axes.
    """
    listed = {cell.id for cell in lead.cells} | set(lead.pending)
    if lead.shard:
        listed.update(lead.shard.grid)
    in_product = set()
    for cell in cells.values():
        if cell.id in listed or not matches(lead.axes, cell.values):
            continue
        is_excluded = any(matches(exclusion, cell.values) for exclusion in lead.excluded)
        if not is_excluded and cell.id == cell_id({name: cell.values[name] for name in lead.axes}):
            in_product.add(cell.id)
    if not in_product and _covers_every_value(listed, lead.axes):
        return listed
    return listed | in_product | _find_included_cells(lead, cells)


def _covers_every_value(cell_ids: set[str], axes: dict[str, list[str]]) -> bool:
    pairs = {pair for name in cell_ids for pair in name.split(",")}
    return all(cell_id({axis: value}) in pairs for axis in axes for value in axes[axis])


def _find_included_cells(lead: Results, cells: dict[str, CellResult]) -> set[str]:
    """Return the ids of the cells that `include` added: those with more or fewer keys than there are axes."""
    included = set()
    for cell in cells.values():
        product_id = cell_id({name: cell.values.get(name, "") for name in lead.axes})
        has_known_values = all(cell.values[name] in values for name, values in lead.axes.items() if name in cell.values)
        if cell.id != product_id and has_known_values:
            included.add(cell.id)
    return included


def _choose_result(candidates: list[_Candidate], stored: CellResult | None, lead: Results, store: Store) -> CellResult:
    """Return the newest measurement of a cell. If a later try measured nothing, note that on it."""

    def is_new(cell: CellResult) -> bool:
        return stored is None or (cell.attempts, cell.lapse) != (stored.attempts, stored.lapse)

    # Times are whole seconds. In a tie the last candidate wins: a part has a newer matrix than the site.
    candidates = candidates[::-1]
    last, last_origin = max(candidates, key=lambda found: (_get_last_try_time(found[0]), is_new(found[0])))
    store.copy_logs(last, last_origin.folder)
    last = _renumber_expectation(lead, last_origin.results, last)
    cell, origin = max(candidates, key=lambda found: (found[0].outcome.measured, found[0].measured))
    if not cell.outcome.measured or (last.outcome.measured and last.measured >= cell.measured):
        return last
    store.copy_logs(cell, origin.folder)
    if last.lapse:
        cell = replace(cell, lapse=last.lapse, outdated=last.outdated)
    else:
        cell = merge_result(cell, last)
    indexes = [last.expectation, *(test.expectation for test in (cell.tests.failures if cell.tests else ()))]
    known = [index for index in dict.fromkeys(indexes) if index is not None and index < len(lead.expectations)]
    return apply_expectation(cell, [] if last.expectation is None else known, lead.expectations, store.folder)


def _get_last_try_time(cell: CellResult) -> str:
    return cell.lapse.at if cell.lapse else cell.measured


def _renumber_expectation(lead: Results, origin: Results, cell: CellResult) -> CellResult:
    """Make the cell's `expectation` an index into the lead's `expect` entries, or None if the entry is gone."""
    if cell.expectation is None:
        return cell
    own = origin.expectations[cell.expectation :][:1]
    same = [index for index, expectation in enumerate(lead.expectations) if expectation in own]
    if cell.expectation in same:
        return cell
    return replace(cell, expectation=same[0] if same else None)


def _list_pending(
    parts: list[Part], lead: Results, cells: dict[str, CellResult], before: dict[str, CellResult]
) -> list[str]:
    """Return the ids of the cells that should have been run and were not."""
    done = find_fresh_cells(parts)
    pending = lead.pending + [name for part in parts for name in part.results.pending]
    if not lead.shard:
        in_grid = {*cells, *lead.pending}
        return [name for name in dict.fromkeys(pending) if name not in done and name in in_grid]
    if describe_shard_gaps(parts):
        # A shard that was resumed finished some of its cells before it last started.
        for name in cells.keys() & before.keys():
            if _get_last_try_time(cells[name]) > _get_last_try_time(before[name]):
                done.add(name)
    else:
        done |= cells.keys() - set(pending)
    return [name for name in lead.shard.grid if name not in done]
