"""Which cells a command is about."""

import heapq
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.model import Cell, Discovered, Matrix
from envdoctor.matrix.selectors import parse_only
from envdoctor.results.model import Shard
from envdoctor.results.store import read_latest
from envdoctor.runner.options import RunOptions
from envdoctor.util.fs import decode_text


class _Expansion(msgspec.Struct):
    name: str
    discovered: Discovered


class Plan(Struct, frozen=True):
    matrix: Matrix
    cells: list[Cell]
    shard: Shard | None = None


def make_plan(matrix: Matrix, options: RunOptions) -> Plan:
    if options.rerun_failed and not options.resume and read_latest(Path(options.out, matrix.name)) is None:
        raise EnvdoctorError(f'--rerun-failed finds no results of "{matrix.name}" in {options.out}. Check --out.')
    matrix = discover_values(matrix, options)
    cells = expand(matrix, only=parse_only(matrix, options.only), pairwise=options.pairwise)
    if not cells:
        raise EnvdoctorError(f"{matrix.path}: no cell is left after exclude{' and --only' if options.only else ''}.")
    if not options.shard:
        return Plan(matrix, cells)
    return Plan(matrix, shard_of(cells, *options.shard), Shard(*options.shard, [cell.id for cell in cells]))


def discover_values(matrix: Matrix, options: RunOptions) -> Matrix:
    if not any(value.discovery for axis in matrix.axes.values() for value in axis.values.values()):
        return matrix
    from envdoctor.packages.discovery import discover

    last: Discovered = {}
    with suppress(EnvdoctorError, OSError):
        if stored := read_latest(Path(options.out, matrix.name)):
            last = _grouped(
                {axis: {v: info.group for v, info in about.values.items()} for axis, about in stored.axis_info.items()}
            )
    fixed = _expanded_earlier(Path(options.discovered), matrix) if options.discovered else None
    return discover(matrix, options.settings, fixed=fixed, last=last)


def discovered_values(matrix: Matrix) -> Discovered:
    return _grouped({name: {v: value.group for v, value in axis.values.items()} for name, axis in matrix.axes.items()})


def shard_of(cells: list[Cell], index: int, count: int) -> list[Cell]:
    """Deals out environments, the largest first, each to the lightest shard. Only the cells' order decides ties."""
    loads = [(0, shard) for shard in range(1, min(count, len(cells)) + 1)]
    mine = set()
    for environment, size in Counter(cell.environment for cell in cells).most_common():
        load, shard = loads[0]
        heapq.heapreplace(loads, (load + size, shard))
        if shard == index:
            mine.add(environment)
    return [cell for cell in cells if cell.environment in mine]


def find_cell(matrix: Matrix, name: str) -> Cell:
    """By its id, or by enough `axis=value` parts to leave one."""
    cells = expand(matrix, only=parse_only(matrix, [name] if name else []))
    cells = [cell for cell in cells if cell.id == name] or cells
    if len(cells) != 1:
        raise EnvdoctorError(f'"{name}" names {len(cells)} cells, not one. {suggest("", (cell.id for cell in cells))}')
    return cells[0]


def _grouped(groups: dict[str, dict[str, str | None]]) -> Discovered:
    found: Discovered = {}
    for axis, values in groups.items():
        for value, group in values.items():
            if group is not None:
                found.setdefault(axis, {}).setdefault(group, []).append(value)
    return found


def read_expansions(path: Path) -> dict[str, Discovered | str]:
    """By matrix, from one output of `matrix expand --json` or a folder of them. For a bad file: what is wrong."""
    found: dict[str, Discovered | str] = {}
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        try:
            expansion = msgspec.json.decode(decode_text(file.read_bytes()), type=_Expansion)
            found[expansion.name] = expansion.discovered
        except OSError as error:
            raise EnvdoctorError(f"Cannot read {file}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            found.setdefault(file.stem, f"{file} is not the output of `matrix expand --json`: {error}.")
    return found


def _expanded_earlier(path: Path, matrix: Matrix) -> Discovered:
    found = read_expansions(path)
    lists = found.get(matrix.name)
    if not isinstance(lists, dict):
        faults = [fault for fault in found.values() if isinstance(fault, str)]
        raise EnvdoctorError(" ".join([f'{path} holds no expansion of "{matrix.name}".', *faults]))
    for axis in matrix.axes.values():
        for name, value in axis.values.items():
            if value.discovery and not lists.get(axis.name, {}).get(name):
                raise EnvdoctorError(f'{path} lists no versions for "{axis.name}". Expand {matrix.path} again.')
    return lists
