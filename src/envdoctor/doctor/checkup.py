"""One reading and one answer for each matrix of a source, the most pressing first."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.doctor.machine import Machine
from envdoctor.doctor.model import NOT_INSTALLED, Answer, Reading
from envdoctor.doctor.paste import Paste, trimmed
from envdoctor.doctor.pins import pins_of
from envdoctor.doctor.probes import Prober, shown
from envdoctor.doctor.search import Search
from envdoctor.doctor.verdict import judge
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import NONE
from envdoctor.report.doctor_guide import guide_of
from envdoctor.report.doctor_model import Guide
from envdoctor.results.model import AxisInfo, Results

_MOST_PRESSING_FIRST = ("broken", "depends", "unknown", "ok")


class Checkup(Struct, frozen=True):
    results: Results
    answer: Answer
    # Whether the user has anything that this matrix is about. Every machine has a Python, so that is not enough.
    concerned: bool
    symptomatic: bool


def check(
    sources: Sequence[Results], reader: Machine | Paste, settings: Mapping[str, str], prober: Prober
) -> list[Checkup]:
    axes = dict.fromkeys(axis for results in sources for axis in results.axes)
    for name in settings:
        if name not in axes:
            raise EnvdoctorError(f'--set names no axis: "{name}". {suggest(name, axes)}')
    return sorted((_checkup(results, reader, settings, prober) for results in sources), key=_urgency)


def overall(checkups: Sequence[Checkup]) -> Answer:
    """A matrix that was named alone is answered for in any case; of a site's, only those that concern the user."""
    if checkups[0].concerned or len(checkups) == 1:
        return checkups[0].answer
    return Answer(text=["Nothing that was read concerns any of these matrices."])


def _checkup(results: Results, reader: Machine | Paste, settings: Mapping[str, str], prober: Prober) -> Checkup:
    guide = guide_of(results)
    reading = reader.read(guide)
    reading = replace(reading, values={**reading.values, **settings})
    if isinstance(reader, Machine):
        reading = _probed(results, guide, reading, prober)
    answer = judge(guide, reading)
    concerned = bool(reading.symptoms) or _uses_its_subject(guide, reading, answer)
    return Checkup(results, answer, concerned or any(axis in results.axes for axis in settings), bool(reading.symptoms))


def _probed(results: Results, guide: Guide, reading: Reading, prober: Prober) -> Reading:
    """A program may be there although its package is not: built by hand, say."""
    values, notes = dict(reading.values), list(reading.notes)
    for axis in guide.axes:
        probe = results.axis_info.get(axis.name, AxisInfo()).probe
        if not probe or values.get(axis.name, NOT_INSTALLED) != NOT_INSTALLED:
            continue
        output = prober.output(axis.name, probe)
        if output is None:
            values.pop(axis.name, None)
            notes.append(f"To read {axis.name}, allow this command with --run-probes: {shown(probe)}")
        elif found := trimmed(axis, Search(output).find(probe.match)):
            values[axis.name] = found[0]
        else:
            notes.append(f"The probe for {axis.name} gave no reading: {shown(probe)}")
    return replace(reading, values=values, notes=notes)


def _uses_its_subject(guide: Guide, reading: Reading, answer: Answer) -> bool:
    read = [reading.values.get(axis.name) for axis in guide.axes if axis.name != "python"]
    if NOT_INSTALLED in read:
        return False
    if any(value not in (None, NONE) for value in read):
        return True
    # Where only the interpreter, the date or a variable varies, the matrix is about the packages that stay.
    if any(package.kind not in ("python", "env") for axis in guide.axes for package in axis.packages):
        return False
    fixed = [[package for package, _ in pins_of(guide, cell) if package.kind == "pip"] for cell in guide.cells]
    if not any(fixed):
        return answer.cell is not None
    return any(packages and all(reading.has(package.key) for package in packages) for packages in fixed)


def _urgency(checkup: Checkup) -> tuple[bool, bool, bool, int]:
    verdict = checkup.answer.verdict
    return not checkup.concerned, verdict != "broken", not checkup.symptomatic, _MOST_PRESSING_FIRST.index(verdict)
