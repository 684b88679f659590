"""Notice when a report folder holds the results of another matrix that has the same name."""

import logging
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.model import Matrix
from envdoctor.results.model import Results

log = logging.getLogger(__name__)

_ADVICE = 'Give each matrix its own "name", or choose another --out.'


def check_same_matrix(matrix: Matrix, earlier: Results, kept_cells: int, folder: Path) -> None:
    """Refuse to retire every cell of a matrix file that still exists. Warn if this may be an edit of the same one."""
    source = Path(earlier.source)
    is_other_file = source.is_file() and not source.samefile(matrix.path)
    retires_all = bool(earlier.cells) and not kept_cells
    if is_other_file and retires_all:
        raise EnvdoctorError(
            f"{folder} holds the results of {source}, and {matrix.path} would retire all its cells. {_ADVICE}"
        )
    if is_other_file:
        log.warning("%s holds the results of %s, and %s now continues them. %s", folder, source, matrix.path, _ADVICE)
    elif retires_all and (earlier.axes.keys() != matrix.axes.keys() or not _discovers_values(earlier)):
        log.warning(
            "None of the cells stored in %s is in %s, so all are retired. Are these two matrices? %s",
            folder,
            matrix.path,
            _ADVICE,
        )


def _discovers_values(results: Results) -> bool:
    return any(value.group for axis in results.axis_info.values() for value in axis.values.values())
