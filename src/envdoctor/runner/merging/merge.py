"""One merge from end to end: group the parts, join each matrix, write the site."""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.scalars import folder_name
from envdoctor.report.site.write import write_site
from envdoctor.results.document import run_files
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store, open_store, read_latest
from envdoctor.runner import state
from envdoctor.runner.merging.join import fresh_cells, join_parts
from envdoctor.runner.merging.parts import Part, only_carried_along, parts_in, shard_gaps, without_leftovers
from envdoctor.util.text import pluralize

log = logging.getLogger(__name__)


class Merged(Struct, frozen=True):
    """`cells` are those of each matrix that the parts were about, and `gaps` says in sentences what is missing."""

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
) -> Merged:
    """`planned` names the matrices that the parts were to run."""
    found = {source: parts_in(source) for source in sources}
    gaps = [f"{source} holds no results." for source, parts in found.items() if not parts]
    if len(gaps) == len(found):
        raise EnvdoctorError(f"{' '.join(gaps)} Give the folder that a run had as --out.")
    groups = _by_folder([part for parts in found.values() for part in parts], site)
    news = {
        name: own
        for name, parts in groups.items()
        if (own := [part for part in parts if not only_carried_along(part, site / name)])
    }
    ran = {parts[0].matrix for parts in news.values()}
    gaps += [f"{name}: no part has run it." for name in planned if name not in ran]
    for name in sorted(groups.keys() - news.keys()):
        log.info("%s: the parts hold nothing new.", name)
    matrices, cells = [], []
    with ExitStack() as locks:
        stores = {name: locks.enter_context(open_store(site, name)) for name in news or groups}
        for name, parts in (news or groups).items():
            one = _merge_matrix(parts, stores[name])
            matrices += one.matrices
            cells += one.cells
            gaps += [f"{name}: {gap}" for gap in one.gaps]
            if keep:
                stores[name].prune(keep)
    write_site(site, site_url=site_url)
    return Merged(matrices, cells, gaps)


def _by_folder(parts: list[Part], site: Path) -> dict[str, list[Part]]:
    """The first platform to arrive has the plain name, and each other one a folder of its own."""
    owners: dict[str, str] = {}
    groups = defaultdict(list)
    for part in parts:
        if part.matrix not in owners:
            there = read_latest(site / part.matrix)
            owners[part.matrix] = (Part(there, site) if there else part).platform
        try:
            name = folder_name(
                part.matrix if owners[part.matrix] == part.platform else f"{part.matrix}@{part.platform}"
            )
        except ValueError as error:
            raise EnvdoctorError(f"{part.folder}: {error}") from None
        groups[name].append(part)
    return {name: sorted(group, key=lambda part: part.results.started) for name, group in groups.items()}


def _merge_matrix(parts: list[Part], store: Store) -> Merged:
    if not run_files(store.folder):
        store.adopt_history(parts[-1].folder, before=parts[0].results.started)
    stored = state.recover_results(store)
    parts = without_leftovers(parts, stored)
    results = replace(join_parts(parts, stored, store), name=store.folder.name)
    # Merging the same parts again must not bury their changes under a run in which nothing changed.
    if (
        stored
        and stored.finished
        and analyze(replace(results, finished=stored.finished, changes=stored.changes)) == stored
    ):
        results = stored
    else:
        results = state.finish_run(store, results, stored)
    gaps = shard_gaps(parts)
    if results.pending:
        gaps.append(f"Not run: {pluralize(len(results.pending), 'cell')}. `matrix run --resume` runs what is missing.")
    about = fresh_cells(parts).union(*(part.results.shard.grid for part in parts if part.results.shard))
    return Merged([results], [[cell for cell in results.cells if cell.id in about or not about]], gaps)
