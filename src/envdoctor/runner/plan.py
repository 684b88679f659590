"""Choose the cells that a command works on."""

import heapq
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.model import Axis, Cell, Discovered, Matrix, Values
from envdoctor.matrix.selectors import matches, parse_only
from envdoctor.results.model import AxisInfo, Results, Shard
from envdoctor.results.store import read_latest
from envdoctor.runner.options import RunOptions
from envdoctor.util.fs import decode_text


class _Expansion(msgspec.Struct):
    """The fields that are read from the output of `matrix expand --json`."""

    name: str
    discovered: Discovered


class Plan(Struct, frozen=True):
    """A matrix with its discovered values filled in, and the cells that the options select."""

    matrix: Matrix
    cells: list[Cell]
    shard: Shard | None = None
    sampled: bool = False
    # The ids of the cells that an earlier run added to the sample.
    follow_ups: frozenset[str] = frozenset()


def make_plan(matrix: Matrix, options: RunOptions) -> Plan:
    """Discover values, expand the matrix, and apply --only, --pairwise and --shard."""
    if options.rerun_failed and not options.resume and read_latest(Path(options.out, matrix.name)) is None:
        raise EnvdoctorError(f'--rerun-failed finds no results of "{matrix.name}" in {options.out}. Check --out.')
    matrix = discover_values(matrix, options)
    only = parse_only(matrix, options.only)
    cells = expand(matrix, only=only, pairwise=options.pairwise)
    if not cells:
        filters = "exclude and --only" if options.only else "exclude"
        raise EnvdoctorError(f"{matrix.path}: no cell is left after {filters}.")
    # With two axes, every pair of values is a cell.
    sampled = options.pairwise and len(matrix.axes) > 2
    if options.shard:
        shard = Shard(*options.shard, [cell.id for cell in cells])
        return Plan(matrix, select_shard(cells, *options.shard), shard, sampled)
    follow_ups = {}
    if sampled and (stored := _read_stored(matrix, options)):
        # The cells that earlier runs added to the sample run again, or their results would go stale.
        added = [find_cell_at(matrix, cell.values) for cell in stored.cells if cell.follow_up]
        follow_ups = {cell.id: cell for cell in added if cell and matches(only, cell.values)}
        for cell in cells:
            follow_ups.pop(cell.id, None)
    return Plan(matrix, [*cells, *follow_ups.values()], None, sampled, frozenset(follow_ups))


def _read_stored(matrix: Matrix, options: RunOptions) -> Results | None:
    with suppress(EnvdoctorError, OSError):
        return read_latest(Path(options.out, matrix.name))
    return None


def discover_values(matrix: Matrix, options: RunOptions) -> Matrix:
    """Return the matrix with each `discover` entry replaced by the versions that it finds."""
    if not any(value.discovery for axis in matrix.axes.values() for value in axis.values.values()):
        return matrix
    from envdoctor.packages.discovery import discover

    stored = _read_stored(matrix, options)
    last = list_discovered_values(stored.axis_info) if stored else {}
    fixed = _read_discovered(Path(options.discovered), matrix) if options.discovered else None
    return discover(matrix, options.settings, fixed=fixed, last=last)


def select_shard(cells: list[Cell], index: int, count: int) -> list[Cell]:
    """Return the cells of shard `index` of `count`. Cells that share an environment stay together.

    Environments go, largest first, to the shard with the fewest cells. The order of the cells breaks ties.
    """
    loads = [(0, shard) for shard in range(1, min(count, len(cells)) + 1)]
    selected = set()
    for environment, size in Counter(cell.environment for cell in cells).most_common():
        load, shard = loads[0]
        heapq.heapreplace(loads, (load + size, shard))
        if shard == index:
            selected.add(environment)
    return [cell for cell in cells if cell.environment in selected]


def find_cell(matrix: Matrix, name: str) -> Cell:
    """Return the one cell that `name` selects: an id, or enough `axis=value` parts."""
    cells = expand(matrix, only=parse_only(matrix, [name] if name else []))
    cells = [cell for cell in cells if cell.id == name] or cells
    if len(cells) != 1:
        problem = f'"{name}" names {len(cells)} cells, not one.'
        if not name:
            problem = f"The matrix has {len(cells)} cells, so name one."
        raise EnvdoctorError(f"{problem} {suggest('', (cell.id for cell in cells))}")
    return cells[0]


def find_cell_at(matrix: Matrix, point: Values) -> Cell | None:
    """Return the cell with these axis values, or None if the matrix has none."""
    if not matrix.axes.keys() <= point.keys():
        return None
    cells = expand(matrix, only={name: frozenset([point[name]]) for name in matrix.axes})
    return cells[0] if cells else None


def list_discovered_values(axes: Mapping[str, Axis | AxisInfo]) -> Discovered:
    """Return the discovered values, by axis and group."""
    discovered: Discovered = {}
    for axis_name, axis in axes.items():
        for name, value in axis.values.items():
            if value.group is not None:
                discovered.setdefault(axis_name, {}).setdefault(value.group, []).append(name)
    return discovered


def read_expansions(path: Path) -> dict[str, Discovered | str]:
    """Read an output of `matrix expand --json`, or a folder of them.

    Return the discovered values by matrix name. A bad file gives an error message instead.
    """
    found: dict[str, Discovered | str] = {}
    files = sorted(path.glob("*.json")) if path.is_dir() else [path]
    for file in files:
        try:
            expansion = msgspec.json.decode(decode_text(file.read_bytes()), type=_Expansion)
            found[expansion.name] = expansion.discovered
        except OSError as error:
            raise EnvdoctorError(f"Cannot read {file}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            found.setdefault(file.stem, f"{file} is not the output of `matrix expand --json`: {error}.")
    return found


def _read_discovered(path: Path, matrix: Matrix) -> Discovered:
    """Return the matrix's discovered values from --discovered, and check that none is missing."""
    found = read_expansions(path)
    discovered = found.get(matrix.name)
    if not isinstance(discovered, dict):
        errors = [error for error in found.values() if isinstance(error, str)]
        raise EnvdoctorError(" ".join([f'{path} holds no expansion of "{matrix.name}".', *errors]))
    for axis in matrix.axes.values():
        for name, value in axis.values.items():
            if value.discovery and not discovered.get(axis.name, {}).get(name):
                raise EnvdoctorError(f'{path} discovered no versions for "{axis.name}". Expand {matrix.path} again.')
    return discovered
