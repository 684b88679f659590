"""Results made from a rule over a grid."""

from itertools import product

from envdoctor.history.record import MatrixHistory, compare
from envdoctor.matrix.model import cell_id
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Host, Results

TIMESTAMP = "2026-01-01T00:00:00Z"


def cell(values, behaviour, **fields):
    """`behaviour` is an outcome, with a signature after a colon if it needs one; True is "fail" and False "pass"."""
    outcome, _, signature = {True: "fail", False: "pass"}.get(behaviour, behaviour).partition(":")
    signature = (signature or outcome) if Outcome(outcome).failure else None
    return CellResult(cell_id(values), values, TIMESTAMP, Outcome(outcome), signature=signature, **fields)


def build_results(axes, cells, **fields):
    return Results(name="m", started=TIMESTAMP, axes=axes, cells=cells, **{"host": Host("linux", "x86_64"), **fields})


def grid(axes, rule, **fields):
    """`rule` takes a cell's values in order, and gives its behaviour, or None for a cell that was never run."""
    axes = {name: values.split() for name, values in axes.items()}
    behaviours = {values: rule(*values) for values in product(*axes.values())}
    cells = [cell(dict(zip(axes, values, strict=True)), b) for values, b in behaviours.items() if b is not None]
    return build_results(axes, cells, **fields)


def line(behaviours, **fields):
    """One axis `v`, from "1:pass 2:crash:a"."""
    by_value = dict(word.split(":", 1) for word in behaviours.split())
    return grid({"v": " ".join(by_value)}, by_value.get, **fields)


def compute_changes(*runs):
    """Return the changes of the last of these runs, which are oldest first. The first run on a platform has none."""
    history = MatrixHistory()
    joined = []
    for run in filter(None, runs):
        if joined and not run.continues:
            history, joined = compare(history, joined).history, []
        joined.append(run)
    return compare(history, joined).changes
