"""`report merge`: shards, or runs from several machines, as one run."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from envdoctor.disk import write_whole
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.selectors import matches
from envdoctor.report.site import write_site
from envdoctor.results.document import RESULTS_FILE, matrix_folders, read_results
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store, latest, locked
from envdoctor.runner import state


@dataclass(frozen=True)
class Merged:
    """`gaps` says in sentences what is missing from it."""

    results: Results
    gaps: list[str]


@dataclass(frozen=True)
class _Part:
    results: Results
    folder: Path


def merge(sources: list[Path], site: Path, *, keep: int | None = None, site_url: str | None = None) -> list[Merged]:
    groups: dict[tuple[str, str], list[_Part]] = {}
    for part in (part for source in sources for part in _parts_in(source)):
        groups.setdefault((part.results.name, f"{part.results.host.os}-{part.results.host.arch}"), []).append(part)
    merged = []
    for (name, platform), parts in groups.items():
        # The first platform to arrive has the plain name, and each other one a folder of its own.
        there = latest(site / name)
        name = name if there is None or state.same_platform(there.host, parts[0].results.host) else f"{name}@{platform}"
        with locked(site, name) as store:
            earlier = state.recovered(store)
            parts.sort(key=lambda part: part.results.started)
            results, gaps = _joined(parts, earlier, store)
            merged.append(Merged(state.concluded(store, replace(results, name=name), earlier), gaps))
            if keep:
                store.prune(keep)
    write_site(site, site_url=site_url)
    return merged


def _parts_in(source: Path) -> list[_Part]:
    folders = [source] if (source / RESULTS_FILE).is_file() else matrix_folders(source)
    if not folders:
        raise EnvdoctorError(f"{source} holds no results. Give the folder that a run had as --out.")
    return [_Part(latest(folder) or read_results(folder), folder) for folder in folders]


def _joined(parts: list[_Part], earlier: Results | None, store: Store) -> tuple[Results, list[str]]:
    """The newest part says what the grid is, and each cell is its newest try."""
    newest = parts[-1].results
    grid = {name: frozenset(values) for name, values in newest.axes.items()}
    excluded = [{name: frozenset(values) for name, values in entry.items()} for entry in newest.excluded]
    listed = {*(cell.id for cell in newest.cells), *newest.pending, *(newest.shard.grid if newest.shard else ())}
    tries = [(cell, earlier, store.folder) for cell in earlier.cells] if earlier else []
    tries += [(cell, part.results, part.folder) for part in parts for cell in part.results.cells]
    cells: dict[str, CellResult] = {}
    for cell, origin, folder in sorted(tries, key=lambda entry: _tried(entry[0])):
        if cell.id in listed or (
            matches(grid, cell.values) and not any(matches(entry, cell.values) for entry in excluded)
        ):
            _copy_logs(cell, folder, store)
            cells[cell.id] = state.over(cells.get(cell.id), _under(newest, origin, cell))
    fresh = {cell.id for part in parts for cell in part.results.cells if _tried(cell) >= part.results.started}
    wanted = newest.shard.grid if newest.shard else [name for part in parts for name in part.results.pending]
    # A shard that ran on top of stored results carries other shards' cells along; those are not tonight's.
    complete = not _shard_gaps(parts) and not any(part.results.pending for part in parts)
    pending = [name for name in dict.fromkeys(wanted) if name not in (cells if complete else fresh)]
    files = {
        digest: text
        for origin in (earlier, *(part.results for part in parts))
        if origin
        for digest, text in origin.files.items()
    }
    named = {file.digest for cell in cells.values() if cell.recipe for file in cell.recipe.local_files}
    results = replace(
        newest,
        started=parts[0].results.started,
        cells=state.in_grid_order(cells.values(), newest.axes),
        pending=pending,
        shard=None,
        files={digest: text for digest, text in files.items() if digest in named},
    )
    return results, _shard_gaps(parts) + ([f"{len(pending)} cells were not run."] if pending else [])


def _tried(cell: CellResult) -> str:
    return cell.lapse.at if cell.lapse else cell.measured


def _under(newest: Results, origin: Results, cell: CellResult) -> CellResult:
    """Point the cell at the same expectation in the merged document."""
    expectation = origin.expectations[cell.expectation :][:1] if cell.expectation is not None else []
    if newest.expectations == origin.expectations or not expectation:
        return cell
    return replace(
        cell, expectation=newest.expectations.index(expectation[0]) if expectation[0] in newest.expectations else None
    )


def _shard_gaps(parts: list[_Part]) -> list[str]:
    shards = [part.results.shard for part in parts if part.results.shard]
    if not shards:
        return []
    newest = shards[-1]
    present = {shard.index for shard in shards if shard.count == newest.count}
    gaps = [
        f"Shard {index}/{newest.count} is missing."
        for index in range(1, min(newest.count, 1000) + 1)
        if index not in present
    ]
    if any(shard.grid != newest.grid for shard in shards):
        gaps.append("The shards had different cells. Give each the same matrix and the same --discovered.")
    return gaps


def _copy_logs(cell: CellResult, folder: Path, store: Store) -> None:
    for name in filter(
        None, (cell.dockerfile, cell.lapse.log if cell.lapse else None, *(attempt.log for attempt in cell.attempts))
    ):
        if (folder / name).is_file() and not (store.folder / name).exists():
            write_whole(store.folder / name, (folder / name).read_bytes())
