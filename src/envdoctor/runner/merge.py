"""`report merge`: group the parts by matrix and platform, join each group with its stored results, write the site."""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.comparison import merge_result, sort_cells
from envdoctor.evidence.expect import apply_expectation
from envdoctor.history.cell_history import history_key
from envdoctor.history.predecessors import Builds, add_groups
from envdoctor.history.record import analyze_run, recover_results
from envdoctor.matrix.model import cell_id
from envdoctor.matrix.scalars import folder_name
from envdoctor.matrix.selectors import matches
from envdoctor.report.site.write import write_site
from envdoctor.results.document import RESULTS_FILE, find_matrix_folders, find_run_files, read_results
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store, open_store, read_latest
from envdoctor.util import clock
from envdoctor.util.grouping import group_by
from envdoctor.util.text import pluralize

log = logging.getLogger(__name__)
# Longer than the wait before a failed shard is tried again, and shorter than that between two nights.
_MAX_SHARD_AGE = timedelta(hours=12)
_MAX_LISTED_SHARDS = 10


class Part(Struct, frozen=True):
    """The results of one matrix from one shard or machine, and the folder that holds their logs."""

    results: Results
    folder: Path

    @property
    def matrix(self) -> str:
        """Return the matrix's name, without the `@platform` that an earlier merge added."""
        return self.results.name.removesuffix(f"@{self.results.host.platform}")


# A result for a cell, and the part that it comes from.
_Candidate = tuple[CellResult, Part]


class MergeResult(Struct, frozen=True):
    """The merged matrices, the cells of each that decide the exit code, and sentences on what is missing."""

    matrices: list[Results]
    cells: list[list[CellResult]]
    gaps: list[str]


def merge(
    sources: list[Path],
    site: Path,
    *,
    planned: Collection[str] = (),
    keep: int | None = None,
    site_url: str | None = None,
) -> MergeResult:
    """Merge the results in `sources` into `site`. `planned` names the matrices that should have been run."""
    by_source = {source: _read_parts(source) for source in sources}
    gaps = [f"{source} holds no results." for source, parts in by_source.items() if not parts]
    if len(gaps) == len(by_source):
        raise EnvdoctorError(f"{' '.join(gaps)} Give the folder that a run had as --out.")
    groups = _group_by_folder([part for parts in by_source.values() for part in parts], site)
    new_groups = {}
    for name, parts in groups.items():
        if new_parts := [part for part in parts if not _is_copy_of_site(part, site / name)]:
            new_groups[name] = new_parts
        else:
            log.info("%s: the parts hold nothing new.", name)
    ran = {parts[0].matrix for parts in new_groups.values()}
    gaps += [f"{name}: no part has run it." for name in planned if name not in ran]
    groups = new_groups or groups
    merged = MergeResult([], [], gaps)
    with ExitStack() as locks:
        stores = {name: locks.enter_context(open_store(site, name)) for name in groups}
        for name, parts in groups.items():
            _merge_matrix(parts, stores[name], merged)
            if keep:
                stores[name].prune(keep)
    write_site(site, site_url=site_url)
    return merged


def _group_by_folder(parts: list[Part], site: Path) -> dict[str, list[Part]]:
    """Group the parts, oldest first, by their folder in the site.

    The first platform of a matrix gets the folder NAME, and each other one gets NAME@PLATFORM.
    """
    first_platforms: dict[str, str] = {}
    groups = defaultdict(list)
    for part in parts:
        if part.matrix not in first_platforms:
            first_platforms[part.matrix] = (read_latest(site / part.matrix) or part.results).host.platform
        platform = part.results.host.platform
        name = part.matrix if platform == first_platforms[part.matrix] else f"{part.matrix}@{platform}"
        try:
            groups[folder_name(name)].append(part)
        except ValueError as error:
            raise EnvdoctorError(f"{part.folder}: {error}") from None
    return {name: sorted(group, key=lambda part: part.results.started) for name, group in groups.items()}


def _merge_matrix(parts: list[Part], store: Store, merged: MergeResult) -> None:
    """Join the parts of one matrix with its stored results, store the new run, and add it to `merged`."""
    if not find_run_files(store.folder):
        store.copy_history(parts[-1].folder, before=parts[0].results.started)
    stored = recover_results(store)
    parts = _drop_stale_shards(parts, stored)
    results = _join_parts(parts, stored, store)
    # Merging the same parts again must not add a run without changes, which would hide the real changes.
    if stored and _is_already_stored(results, stored, store):
        results = stored
    else:
        results = analyze_run(results, stored, store.folder, partial=_completes_stored_run(parts, results, stored))
        store.finish(results)
    gaps = _describe_shard_gaps(parts)
    if results.pending:
        gaps.append(f"Not run: {pluralize(len(results.pending), 'cell')}. `matrix run --resume` runs what is missing.")
    attempted = _find_fresh_cells(parts).union(*(part.results.shard.grid for part in parts if part.results.shard))
    merged.matrices.append(results)
    merged.cells.append([cell for cell in results.cells if cell.id in attempted or not attempted])
    merged.gaps.extend(f"{store.folder.name}: {gap}" for gap in gaps)


def _completes_stored_run(parts: list[Part], results: Results, stored: Results | None) -> bool:
    """Return whether the merge adds a late or repeated shard, or a few cells, to the run that is stored."""
    if stored is None:
        return False
    if results.started <= stored.started or results.started < (stored.finished or ""):
        return True
    if any(part.results.shard for part in parts):
        return bool(results.pending) and _find_fresh_cells(parts) <= set(stored.pending)
    return len(_find_fresh_cells(parts)) < len(results.cells)


def _is_already_stored(results: Results, stored: Results, store: Store) -> bool:
    results = replace(results, finished=stored.finished, changes=stored.changes, continues=stored.continues)
    return bool(stored.finished) and analyze(results, store.folder) == stored


def _read_parts(source: Path) -> list[Part]:
    """Read the parts in `source`, which is a site's root or one matrix's folder."""
    folders = [source] if (source / RESULTS_FILE).is_file() else find_matrix_folders(source)
    return [Part(read_latest(folder) or read_results(folder), folder) for folder in folders]


def _is_copy_of_site(part: Part, target: Path) -> bool:
    """Return whether the part's last run is already in `target`.

    A shard that starts from a copy of the site has every matrix in its folder, even those that it did not run.
    """
    runs = find_run_files(part.folder)
    if part.results.shard or not part.results.finished or not runs:
        return False
    in_site = target / "runs" / runs[-1].name
    return in_site.is_file() and in_site.read_bytes() == runs[-1].read_bytes()


def _drop_stale_shards(parts: list[Part], stored: Results | None) -> list[Part]:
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


def _describe_shard_gaps(parts: list[Part]) -> list[str]:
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


def _join_parts(parts: list[Part], stored: Results | None, store: Store) -> Results:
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
    current = _find_current_cells(lead, [found[-1][0] for found in candidates.values()])
    cells = {}
    for name, found in candidates.items():
        if name in current:
            cells[name] = _choose_result(found, before.get(name), lead, store)
    return replace(
        lead,
        name=store.folder.name,
        started=started,
        cells=sort_cells(cells.values(), lead.axes),
        pending=_list_pending(parts, lead, cells, before),
        shard=None,
        changes=[change for part in parts for change in part.results.changes],
        sampled=lead.sampled or any(part.results.sampled for part in parts),
        files=_collect_files(cells.values(), origins),
    )


def _find_fresh_cells(parts: list[Part]) -> set[str]:
    """Return the ids of the cells that the parts ran themselves, and did not keep from an earlier run."""
    runs = [part.results for part in parts]
    return {cell.id for run in runs for cell in run.cells if _get_last_try_time(cell) >= run.started}


def _rename_cells(stored: Results, lead: Results) -> Results:
    """Give the stored cells the ids that they have now, in case the axes are in another order."""
    if list(stored.axes) == list(lead.axes):
        return stored
    new_ids = {history_key(name): name for name in lead.list_ids()}
    cells = [replace(cell, id=new_ids.get(history_key(cell.id), cell.id)) for cell in stored.cells]
    return replace(stored, cells=cells)


def _collect_files(cells: Collection[CellResult], origins: list[Part]) -> dict[str, str]:
    """Return the embedded files that the cells use, by digest."""
    used = {file.digest for cell in cells if cell.recipe for file in cell.recipe.local_files}
    used |= {digest for cell in cells if cell.read_files for digest in cell.read_files.values()}
    return {digest: text for part in reversed(origins) for digest, text in part.results.files.items() if digest in used}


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
    discovered = Builds(add_groups({}, results), results).discovered
    return sorted(((axis, group, key) for (axis, _), (group, key) in discovered.items()), reverse=True)


def _find_current_cells(lead: Results, cells: list[CellResult]) -> set[str]:
    """Return the ids of the cells that are still in the matrix.

    A run with --only or --pairwise does not list every cell, so the others are checked against its axes.
    """
    listed = set(lead.list_ids())
    in_product, included = set(), set()
    for cell in cells:
        if any(axis in cell.values and cell.values[axis] not in values for axis, values in lead.axes.items()):
            continue
        # A cell that `include` added has more or fewer keys than there are axes.
        if cell.id != cell_id({axis: cell.values.get(axis, "") for axis in lead.axes}):
            included.add(cell.id)
        elif not any(matches(exclusion, cell.values) for exclusion in lead.excluded):
            in_product.add(cell.id)
    pairs = {pair for name in listed for pair in name.split(",")}
    has_every_value = all(cell_id({axis: value}) in pairs for axis, values in lead.axes.items() for value in values)
    return listed if has_every_value and in_product <= listed else listed | in_product | included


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
    own = origin.get_expectation(cell.expectation)
    same = [index for index, expectation in enumerate(lead.expectations) if expectation == own]
    return cell if cell.expectation in same else replace(cell, expectation=same[0] if same else None)


def _list_pending(
    parts: list[Part], lead: Results, cells: dict[str, CellResult], before: dict[str, CellResult]
) -> list[str]:
    """Return the ids of the cells that should have been run and were not."""
    done = _find_fresh_cells(parts)
    pending = lead.pending + [name for part in parts for name in part.results.pending]
    if not lead.shard:
        in_grid = {*cells, *lead.pending}
        return [name for name in dict.fromkeys(pending) if name not in done and name in in_grid]
    if _describe_shard_gaps(parts):
        # A shard that was resumed finished some of its cells before it last started.
        for name in cells.keys() & before.keys():
            if _get_last_try_time(cells[name]) > _get_last_try_time(before[name]):
                done.add(name)
    else:
        done |= cells.keys() - set(pending)
    return [name for name in lead.shard.grid if name not in done]
