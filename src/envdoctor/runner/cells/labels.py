"""Check that a cell really has the versions that its values name."""

from collections.abc import Iterator

from msgspec import Struct

from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.model import LATEST, NONE, AxisTarget, Matrix, Probe
from envdoctor.results.model import Lock
from envdoctor.util.regex import find_first
from envdoctor.util.versions import extends_version, match_value, sort_key


class Label(Struct, frozen=True):
    """One value of an axis, and how to check it: by its target in the lock, or with a probe."""

    axis: str
    value: str
    subject: AxisTarget | None
    probe: Probe | None
    # The values of the axis that extend this one. A reading matches the longest.
    longer_values: tuple[str, ...]


def collect_labels(matrix: Matrix) -> dict[tuple[str, str], Label]:
    """Return the labels that can be checked, by axis and value."""
    labels = {}
    for name, axis in matrix.axes.items():
        included = [entry[name] for entry in matrix.include if name in entry]
        for value in {*axis.values, *included}:
            target = axis.find_target(value)
            if axis.probe:
                longer = tuple(other for other in axis.values if extends_version(other, value))
                labels[name, value] = Label(name, value, target, axis.probe, longer)
            elif target:
                labels[name, value] = Label(name, value, target, None, ())
    return labels


def check_lock(labels: list[Label], lock: Lock) -> Iterator[str]:
    """Raise if a later step replaced a labelled package. Yield a caveat for each one that should be absent."""
    for label in labels:
        if not label.subject or label.subject.kind in ("env", "machine"):
            continue
        name = label.subject.name
        installed = lock.installed_version(label.subject.kind, name)
        if installed and label.value == NONE:
            yield f"{name} {installed} is installed although {label.axis} is none: something else needs it."
        elif installed and sort_key(label.value, "version") and not _is_same_version(installed, label.value):
            raise SetupError(f"{label.axis} is {label.value} by its label, but {name} {installed} is installed")


def check_probe(label: Label, result: StepResult) -> str | None:
    """Return what the probe read, and raise if that contradicts the label."""
    assert label.probe
    reading = find_first(label.probe.match, result.output)
    if reading is None and label.value != NONE:
        raise SetupError(
            f"the probe of {label.axis}, `{label.probe.run}`, printed nothing that its pattern matches", result.output
        )
    if reading is None or label.value == LATEST:
        return reading
    if match_value(reading, (label.value, *label.longer_values)) != label.value:
        raise SetupError(f"{label.axis} is {label.value} by its label, but its probe reads {reading}", result.output)
    return reading


def _is_same_version(installed: str, value: str) -> bool:
    public_version = installed.partition("+")[0]
    return extends_version(installed, value) or sort_key(public_version, "version") == sort_key(value, "version")
