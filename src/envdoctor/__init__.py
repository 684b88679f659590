"""Run a repro across a matrix of environments, and name the combination that breaks it.

The three functions here are the Python API. They import late, so that the command starts quickly.
"""

from os import PathLike
from typing import TYPE_CHECKING, Any

from envdoctor.errors import EnvdoctorError
from envdoctor.outcome import Outcome

if TYPE_CHECKING:
    from envdoctor.matrix.model import Matrix
    from envdoctor.results.model import Results

__all__ = ["EnvdoctorError", "Outcome", "load", "read_results", "run"]


def load(file: str | PathLike[str]) -> "Matrix":
    """Read and check a matrix file, found as `envdoctor matrix run` finds it."""
    from envdoctor.matrix import load, validate

    matrix = load.load(file)
    validate.check_cells(matrix)
    return matrix


def run(matrix: "Matrix | str | PathLike[str]", **options: Any) -> "Results":
    """Run a matrix, store its results and write the site. The options are those of `envdoctor matrix run`."""
    from envdoctor.matrix import load
    from envdoctor.runner.options import RunOptions
    from envdoctor.runner.plan import make_plan
    from envdoctor.runner.progress import ProgressListener
    from envdoctor.runner.run import run_plan

    run_options = RunOptions(**options)
    if isinstance(matrix, str | PathLike):
        matrix = load.load(matrix)  # the plan checks the cells as it builds them
    return run_plan(make_plan(matrix, run_options), run_options, ProgressListener())


def read_results(path: str | PathLike[str]) -> "Results":
    """Read a results.json, a file under runs/, or a matrix's report folder."""
    from envdoctor.results import document

    return document.read_results(str(path))
