"""The part of a results document that comes from the matrix, so that readers need no matrix file."""

from base64 import b64encode
from pathlib import Path

from envdoctor.matrix.axes import find_axis_target
from envdoctor.matrix.expand.cells import MAX_CELLS
from envdoctor.matrix.expand.includes import Includes
from envdoctor.matrix.expand.product import Product, TooComplexError
from envdoctor.matrix.model import Axis, Matrix
from envdoctor.matrix.recipe import FileRef
from envdoctor.matrix.selectors import known_values, resolve_selectors
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.secrets import redact
from envdoctor.results.model import AxisInfo, CellResult, Host, Results, ValueInfo
from envdoctor.runner.plan import Plan
from envdoctor.settings import shipped
from envdoctor.util import clock
from envdoctor.util.fs import decode_text

_MAX_FILE_BYTES = 128 << 10
_MAX_TOTAL_BYTES = 2 << 20


def create_results(plan: Plan, host: Host) -> Results:
    """Return results that describe the plan's matrix and have no cells yet."""
    matrix = plan.matrix
    known = known_values(matrix)
    axes = {name: known[name] for name in matrix.axes} or known
    excluded = []
    for selector in resolve_selectors(matrix, matrix.exclude):
        entry = {}
        for name, chosen in selector.items():
            entry[name] = [value for value in known[name] if value in chosen]
        excluded.append(entry)
    return Results(
        name=matrix.name,
        started=clock.format_timestamp(clock.now()),
        title=matrix.title,
        description=matrix.description,
        links=list(matrix.links),
        source=_format_source_path(matrix),
        host=host,
        axes=axes,
        axis_info={name: _build_axis_info(axis, axes[name]) for name, axis in matrix.axes.items()},
        excluded=excluded,
        expectations=[expectation for _, expectation in matrix.expect],
        cells=[],
        shard=plan.shard,
        grid_size=_count_cells(matrix),
    )


def embed_files(cells: list[CellResult], file_cache: FileCache, earlier: dict[str, str]) -> dict[str, str]:
    """Return the small files of `files` and `sources` as base64, by digest.

    Results get published, so hidden files and files with credentials are left out.
    """
    embedded: dict[str, str] = {}
    bytes_left = _MAX_TOTAL_BYTES
    files: list[FileRef] = []
    for cell in cells:
        if cell.recipe:
            files += cell.recipe.files.values()
            files += cell.recipe.environment.sources.values()
    for file in dict.fromkeys(files):
        if not file.digest or Path(str(file.path)).name.startswith("."):
            continue
        text = earlier.get(file.digest)
        if text is None and file_cache.has(file) and _is_small_and_public(file_cache.path(file)):
            text = b64encode(file_cache.pack(file)).decode()
        if text and len(text) <= bytes_left:
            embedded[file.digest] = text
            bytes_left -= len(text)
    return embedded


def _is_small_and_public(root: Path) -> bool:
    """Return whether a file or folder is small, and has no hidden files and no credentials."""
    size = 0
    for path in (root, *root.rglob("*")):
        if path.name.startswith("."):
            return False
        if not path.is_file():
            continue
        size += path.stat().st_size
        if size > _MAX_FILE_BYTES:
            return False
        text = decode_text(path.read_bytes())
        if redact(text) != text:
            return False
    return True


def _count_cells(matrix: Matrix) -> int | None:
    """Return the number of cells in the whole matrix, or None if its exclusions are too complex to count."""
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    try:
        product = Product(domains, resolve_selectors(matrix, matrix.exclude))
        added = len(dict(Includes(matrix, product).apply([])))
        rows, exact = product.count(MAX_CELLS)
    except TooComplexError:
        return None
    if added and not matrix.axes:
        return added
    return rows + added if exact else None


def _build_axis_info(axis: Axis, values: list[str]) -> AxisInfo:
    value_info = {}
    for name in values:
        value = axis.value(name)
        value_info[name] = ValueInfo(
            find_axis_target(axis, name), value.group, value.recognize, name not in axis.values, value.title
        )
    return AxisInfo(axis.title, axis.order, axis.probe, axis.recognize, value_info)


def _format_source_path(matrix: Matrix) -> str:
    """Return the matrix's path without this machine's folders, which a published page must not show."""
    path = matrix.path.resolve()
    if path.is_relative_to(Path.cwd()) and not path.is_relative_to(shipped("matrices")):
        return str(path.relative_to(Path.cwd()))
    return f"{path.parent.name}/{path.name}" if path.stem == "matrix" else path.name
