"""The part of a results document that comes from the matrix, so that readers need no matrix file."""

from base64 import b64encode
from pathlib import Path

from envdoctor.matrix.axes import find_axis_target
from envdoctor.matrix.model import Axis, Matrix
from envdoctor.matrix.selectors import known_values, resolve_selectors
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.secrets import redact
from envdoctor.results.model import AxisInfo, CellResult, Host, Results, ValueInfo
from envdoctor.runner.plan import Plan
from envdoctor.settings import shipped
from envdoctor.util import clock
from envdoctor.util.fs import decode_text

_MAX_PER_FILE = 128 << 10
_MAX_IN_ALL = 2 << 20


def create_results(plan: Plan, host: Host) -> Results:
    matrix = plan.matrix
    known = known_values(matrix)
    axes = {name: known[name] for name in matrix.axes} or known
    return Results(
        name=matrix.name,
        started=clock.format_timestamp(clock.now()),
        title=matrix.title,
        description=matrix.description,
        links=list(matrix.links),
        source=_source(matrix),
        host=host,
        axes=axes,
        axis_info={name: _axis_info(axis, axes[name]) for name, axis in matrix.axes.items()},
        excluded=[
            {name: [v for v in known[name] if v in chosen] for name, chosen in entry.items()}
            for entry in resolve_selectors(matrix, matrix.exclude)
        ],
        expectations=[expectation for _, expectation in matrix.expect],
        cells=[],
        shard=plan.shard,
    )


def embed_files(cells: list[CellResult], inputs: FileCache, earlier: dict[str, str]) -> dict[str, str]:
    """The small files of `files` and `sources`. Results get published, so nothing that looks private goes in."""
    embedded: dict[str, str] = {}
    room = _MAX_IN_ALL
    named = (
        file
        for cell in cells
        if (recipe := cell.recipe)
        for file in (*recipe.files.values(), *recipe.environment.sources.values())
    )
    for file in dict.fromkeys(named):
        if not file.digest or Path(str(file.path)).name.startswith("."):
            continue
        text = earlier.get(file.digest)
        if text is None and inputs.has(file) and _small_and_public(inputs.path(file)):
            text = b64encode(inputs.pack(file)).decode()
        if text and len(text) <= room:
            embedded[file.digest] = text
            room -= len(text)
    return embedded


def _small_and_public(root: Path) -> bool:
    size = 0
    for path in (root, *root.rglob("*")):
        size += path.stat().st_size if path.is_file() else 0
        if size > _MAX_PER_FILE or path.name.startswith("."):
            return False
        if path.is_file() and redact(text := decode_text(path.read_bytes())) != text:
            return False
    return True


def _axis_info(axis: Axis, values: list[str]) -> AxisInfo:
    about = {
        value: ValueInfo(find_axis_target(axis, value), axis.value(value).group, axis.value(value).recognize)
        for value in values
    }
    return AxisInfo(axis.title, axis.order, axis.probe, axis.recognize, about)


def _source(matrix: Matrix) -> str:
    """A published page must not show this machine's folders."""
    path = matrix.path.resolve()
    if path.is_relative_to(Path.cwd()) and not path.is_relative_to(shipped("matrices")):
        return str(path.relative_to(Path.cwd()))
    return f"{path.parent.name}/{path.name}" if path.stem == "matrix" else path.name
