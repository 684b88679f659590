"""Prove that a cell holds what its label says."""

from collections.abc import Iterator

from msgspec import Struct

from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.axes import find_axis_target
from envdoctor.matrix.model import LATEST, NONE, AxisTarget, Matrix, Probe
from envdoctor.results.model import Lock
from envdoctor.util.regex import find_first
from envdoctor.util.versions import extends_version, match_value, sort_key


class Label(Struct, frozen=True):
    axis: str
    value: str
    subject: AxisTarget | None
    probe: Probe | None
    # The axis's longer values, which a reading would match in preference.
    rivals: tuple[str, ...]


def labels_of(matrix: Matrix) -> dict[tuple[str, str], Label]:
    """Only those that can be checked."""
    return {
        (name, value): Label(
            name,
            value,
            subject,
            axis.probe,
            tuple(v for v in axis.values if extends_version(v, value)) if axis.probe else (),
        )
        for name, axis in matrix.axes.items()
        for value in {*axis.values, *(entry[name] for entry in matrix.include if name in entry)}
        if (subject := find_axis_target(axis, value)) or axis.probe
    }


def check_lock(labels: list[Label], lock: Lock) -> Iterator[str]:
    """Yields caveats, and raises where a later step replaced the package."""
    for label in labels:
        if not label.subject or label.subject.kind == "env":
            continue
        name = label.subject.name
        installed = lock.version_of(label.subject.kind, name)
        if installed and label.value == NONE:
            yield f"{name} {installed} is installed although {label.axis} is none: something else needs it."
        elif installed and sort_key(label.value, "version") and not _same(installed, label.value):
            raise SetupError(f"{label.axis} is {label.value} by its label, but {name} {installed} is installed")


def check_probe(label: Label, observed: StepResult) -> str | None:
    """The reading."""
    assert label.probe
    reading = find_first(label.probe.match, observed.output)
    if reading is None and label.value != NONE:
        raise SetupError(
            f"the probe of {label.axis}, `{label.probe.run}`, printed nothing that its pattern matches", observed.output
        )
    if (
        reading is not None
        and label.value != LATEST
        and match_value(reading, (label.value, *label.rivals)) != label.value
    ):
        raise SetupError(f"{label.axis} is {label.value} by its label, but its probe reads {reading}", observed.output)
    return reading


def _same(installed: str, value: str) -> bool:
    return extends_version(installed, value) or sort_key(installed.partition("+")[0], "version") == sort_key(
        value, "version"
    )
