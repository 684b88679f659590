"""The stages of `report merge`: group the parts, join each matrix, write the site."""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.errors import EnvdoctorError
from envdoctor.history.record import analyze_run, recover_results
from envdoctor.matrix.scalars import folder_name
from envdoctor.report.site.write import write_site
from envdoctor.results.document import find_run_files
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store, open_store, read_latest
from envdoctor.runner.merging.join import (
    Part,
    describe_shard_gaps,
    drop_stale_shards,
    find_fresh_cells,
    is_copy_of_site,
    join_parts,
    read_parts,
)
from envdoctor.util.text import pluralize

log = logging.getLogger(__name__)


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
    by_source = {source: read_parts(source) for source in sources}
    gaps = [f"{source} holds no results." for source, parts in by_source.items() if not parts]
    if len(gaps) == len(by_source):
        raise EnvdoctorError(f"{' '.join(gaps)} Give the folder that a run had as --out.")
    groups = _group_by_folder([part for parts in by_source.values() for part in parts], site)
    new_groups = {}
    for name, parts in groups.items():
        new_parts = [part for part in parts if not is_copy_of_site(part, site / name)]
        if new_parts:
            new_groups[name] = new_parts
    ran = {parts[0].matrix for parts in new_groups.values()}
    gaps += [f"{name}: no part has run it." for name in planned if name not in ran]
    for name in sorted(groups.keys() - new_groups.keys()):
        log.info("%s: the parts hold nothing new.", name)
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
            stored = read_latest(site / part.matrix)
            first_platforms[part.matrix] = (Part(stored, site) if stored else part).platform
        name = part.matrix
        if part.platform != first_platforms[part.matrix]:
            name += f"@{part.platform}"
        try:
            groups[folder_name(name)].append(part)
        except ValueError as error:
            raise EnvdoctorError(f"{part.folder}: {error}") from None
    for group in groups.values():
        group.sort(key=lambda part: part.results.started)
    return dict(groups)


def _merge_matrix(parts: list[Part], store: Store, merged: MergeResult) -> None:
    """Join the parts of one matrix with its stored results, store the new run, and add it to `merged`."""
    if not find_run_files(store.folder):
        store.copy_history(parts[-1].folder, before=parts[0].results.started)
    stored = recover_results(store)
    parts = drop_stale_shards(parts, stored)
    results = replace(join_parts(parts, stored, store), name=store.folder.name)
    # Merging the same parts again must not add a run without changes, which would hide the real changes.
    if stored and _is_already_stored(results, stored, store):
        results = stored
    else:
        results = analyze_run(results, stored, store.folder, partial=_completes_stored_run(parts, results, stored))
        store.finish(results)
    gaps = describe_shard_gaps(parts)
    if results.pending:
        gaps.append(f"Not run: {pluralize(len(results.pending), 'cell')}. `matrix run --resume` runs what is missing.")
    attempted = find_fresh_cells(parts)
    for part in parts:
        if part.results.shard:
            attempted.update(part.results.shard.grid)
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
        return bool(results.pending) and find_fresh_cells(parts) <= set(stored.pending)
    return len(find_fresh_cells(parts)) < len(results.cells)


def _is_already_stored(results: Results, stored: Results, store: Store) -> bool:
    if not stored.finished:
        return False
    results = replace(results, finished=stored.finished, changes=stored.changes, continues=stored.continues)
    return analyze(results, store.folder) == stored
