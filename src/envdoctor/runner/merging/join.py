"""The parts of one matrix on one platform, and what was stored before, as one document."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from envdoctor.matrix.model import cell_id
from envdoctor.matrix.selectors import matches
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store
from envdoctor.runner import state
from envdoctor.runner.merging.parts import Part, shard_gaps
from envdoctor.util.versions import sort_key

_Try = tuple[CellResult, Part]


def join_parts(parts: list[Part], stored: Results | None, store: Store) -> Results:
    """`parts` are oldest first. The logs of the cells that are kept are copied into the store."""
    lead = _lead(parts, stored)
    origins = [*([Part(stored, store.folder)] if stored else []), *parts]
    before = {cell.id: cell for cell in stored.cells} if stored else {}
    tries: dict[str, list[_Try]] = defaultdict(list)
    for origin in origins:
        for cell in origin.results.cells:
            tries[cell.id].append((cell, origin))
    members = _still_in_grid(lead, {name: found[-1][0] for name, found in tries.items()})
    cells = {name: _newest(found, before.get(name), lead, store) for name, found in tries.items() if name in members}
    named = {file.digest for cell in cells.values() if cell.recipe for file in cell.recipe.local_files}
    files = {digest: text for origin in reversed(origins) for digest, text in origin.results.files.items()}
    return replace(
        lead,
        started=lead.started if lead is stored else parts[0].results.started,
        cells=state.sort_cells(cells.values(), lead.axes),
        pending=_pending(parts, lead, cells, before),
        shard=None,
        files={digest: text for digest, text in files.items() if digest in named},
    )


def fresh_cells(parts: list[Part]) -> set[str]:
    """Those that the parts tried themselves, and did not just carry along."""
    return {cell.id for part in parts for cell in part.results.cells if _tried(cell) >= part.results.started}


def _lead(parts: list[Part], stored: Results | None) -> Results:
    """The document that says what the grid is: the newest, or the shard that discovered the newest versions."""
    newest = parts[-1].results
    if stored and stored.started > newest.started:
        return stored
    shards = [part.results for part in reversed(parts) if part.results.shard]
    return max(shards, key=_discoveries) if newest.shard else newest


def _discoveries(results: Results) -> list[tuple[str, str, Any]]:
    found = (
        (axis, own.group, position)
        for axis, info in results.axis_info.items()
        for value, own in info.values.items()
        if own.group is not None and (position := sort_key(value, info.order)) is not None
    )
    return sorted(found, reverse=True)


def _still_in_grid(lead: Results, cells: dict[str, CellResult]) -> set[str]:
    """A run with --only or --pairwise does not list the whole grid, so the rest is told from its axes."""
    listed = {*(cell.id for cell in lead.cells), *lead.pending, *(lead.shard.grid if lead.shard else ())}
    grid = {name: frozenset(values) for name, values in lead.axes.items()}
    excluded = [{name: frozenset(values) for name, values in entry.items()} for entry in lead.excluded]
    others = [cell for cell in cells.values() if cell.id not in listed and matches(grid, cell.values)]
    in_product = {
        cell.id
        for cell in others
        if cell.id == cell_id({name: cell.values[name] for name in grid})
        and not any(matches(entry, cell.values) for entry in excluded)
    }
    named = {part for name in listed for part in name.split(",")}
    if not in_product and all(cell_id({axis: value}) in named for axis in grid for value in grid[axis]):
        return listed
    return listed | in_product | _made_by_include(lead, cells)


def _made_by_include(lead: Results, cells: dict[str, CellResult]) -> set[str]:
    """Those whose id names more or less than the axes. Any other looks like a cell of the product."""
    return {
        cell.id
        for cell in cells.values()
        if cell.id != cell_id({name: cell.values.get(name, "") for name in lead.axes})
        and all(cell.values[name] in values for name, values in lead.axes.items() if name in cell.values)
    }


def _newest(tries: list[_Try], stored: CellResult | None, lead: Results, store: Store) -> CellResult:
    """The newest measurement, under the newest try if that learned nothing."""

    def is_news(cell: CellResult) -> bool:
        return stored is None or (cell.attempts, cell.lapse) != (stored.attempts, stored.lapse)

    # Times are whole seconds. Of equals the last wins, since a part knows the matrix better than the site does.
    tries = tries[::-1]
    last, last_origin = max(tries, key=lambda found: (_tried(found[0]), is_news(found[0])))
    store.copy_logs(last, last_origin.folder)
    last = _with_expectation_in(lead, last_origin.results, last)
    cell, origin = max(tries, key=lambda found: (found[0].outcome.measured, found[0].measured))
    if not cell.outcome.measured or (last.outcome.measured and last.measured >= cell.measured):
        return last
    store.copy_logs(cell, origin.folder)
    cell = replace(cell, lapse=last.lapse, outdated=last.outdated) if last.lapse else state.merge_result(cell, last)
    return state.apply_expectation(cell, last.expectation, lead.expectations, store)


def _tried(cell: CellResult) -> str:
    return cell.lapse.at if cell.lapse else cell.measured


def _with_expectation_in(lead: Results, origin: Results, cell: CellResult) -> CellResult:
    if cell.expectation is None:
        return cell
    own = origin.expectations[cell.expectation :][:1]
    same = [index for index, expectation in enumerate(lead.expectations) if expectation in own]
    return cell if cell.expectation in same else replace(cell, expectation=same[0] if same else None)


def _pending(
    parts: list[Part], lead: Results, cells: dict[str, CellResult], before: dict[str, CellResult]
) -> list[str]:
    done = fresh_cells(parts)
    left = [name for origin in (lead, *(part.results for part in parts)) for name in origin.pending]
    if not lead.shard:
        in_grid = {*cells, *lead.pending}
        return [name for name in dict.fromkeys(left) if name not in done and name in in_grid]
    if shard_gaps(parts):
        # A shard that was resumed finished some of its cells before it last started.
        done |= {name for name in cells.keys() & before.keys() if _tried(cells[name]) > _tried(before[name])}
    else:
        done |= cells.keys() - set(left)
    return [name for name in lead.shard.grid if name not in done]
