"""Run a repro across a matrix of environments, and name the combination that breaks it.

The functions here are the Python API. They import late, so that the command starts quickly.
"""

import sysconfig
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from envdoctor.errors import EnvdoctorError
from envdoctor.outcome import Outcome

if TYPE_CHECKING:
    from envdoctor.doctor.diagnosis import Summary
    from envdoctor.matrix.model import Matrix
    from envdoctor.results.model import Results

__all__ = ["EnvdoctorError", "Outcome", "diagnose", "load", "read_results", "run"]

# uv and packaging read these from our threads. Before Python 3.12, a second thread can find them half filled.
sysconfig.get_config_vars()


def diagnose(
    command: str | Sequence[str],
    *,
    good: str | PathLike[str] | None = None,
    bad: str | PathLike[str] = "here",
    good_env: Mapping[str, str] | None = None,
    bad_env: Mapping[str, str] | None = None,
    known: Sequence[str | PathLike[str]] = (),
    timeout: float = 600,
    budget: float = 600,
    good_python: str | None = None,
    bad_python: str | None = None,
    **options: Any,
) -> "Summary":
    """Find why a command fails in the current folder, and return what `envdoctor diagnose --json` prints.

    The command is a line for the shell, or its words. Times are in seconds. No report is written.
    """
    import shlex

    from envdoctor.doctor import run
    from envdoctor.doctor.model import Question
    from envdoctor.runner.options import RunOptions

    question = Question(
        good=None if good is None else fspath(good),
        bad=fspath(bad),
        command=command if isinstance(command, str) else shlex.join(command),
        good_python=good_python,
        bad_python=bad_python,
        good_env=dict(good_env or {}),
        bad_env=dict(bad_env or {}),
        timeout=timeout,
        budget=budget,
        known=tuple(fspath(source) for source in known),
    )
    return run.diagnose(question, RunOptions(**options)).summarize()


def load(file: str | PathLike[str]) -> "Matrix":
    """Read and check a matrix file, found as `envdoctor matrix run` finds it."""
    from envdoctor.matrix import load

    matrix = load.load(file)
    load.check_cells(matrix)
    return matrix


def run(matrix: "Matrix | str | PathLike[str]", **options: Any) -> "Results":
    """Run a matrix, store its results and write the site. The options are those of `envdoctor matrix run`."""
    from envdoctor.matrix import load
    from envdoctor.runner.options import ProgressListener, RunOptions
    from envdoctor.runner.plan import make_plan
    from envdoctor.runner.run import run_plan

    run_options = RunOptions(**options)
    if isinstance(matrix, str | PathLike):
        matrix = load.load(matrix)  # the plan checks the cells as it builds them
    return run_plan(make_plan(matrix, run_options), run_options, ProgressListener())


def read_results(path: str | PathLike[str]) -> "Results":
    """Read a results.json, a file under runs/, or a matrix's report folder."""
    from envdoctor.results import document

    return document.read_results(str(path))
