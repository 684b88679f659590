"""One reading and one answer for each matrix of a source, the most pressing first."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.model import CheckData
from envdoctor.check.model import NOT_INSTALLED, CheckAnswer, UserConfig
from envdoctor.check.readers.machine import MachineReader
from envdoctor.check.readers.paste import PasteReader, trimmed
from envdoctor.check.readers.probes import Prober, shown
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.verdict.decide import decide
from envdoctor.check.verdict.pins import pins_of
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import NONE
from envdoctor.results.model import AxisInfo, Results

_MAX_PRESSING_FIRST = ("broken", "depends", "unknown", "ok")


class MatrixCheck(Struct, frozen=True):
    results: Results
    answer: CheckAnswer
    # Whether the user has anything that this matrix is about. Every machine has a Python, so that is not enough.
    concerned: bool
    symptomatic: bool


def check(
    sources: Sequence[Results], reader: MachineReader | PasteReader, settings: Mapping[str, str], prober: Prober
) -> list[MatrixCheck]:
    axes = dict.fromkeys(axis for results in sources for axis in results.axes)
    for name in settings:
        if name not in axes:
            raise EnvdoctorError(f'--set names no axis: "{name}". {suggest(name, axes)}')
    return sorted((_checkup(results, reader, settings, prober) for results in sources), key=_urgency)


def overall(checkups: Sequence[MatrixCheck]) -> CheckAnswer:
    """A matrix that was named alone is answered for in any case; of a site's, only those that concern the user."""
    if checkups[0].concerned or len(checkups) == 1:
        return checkups[0].answer
    return CheckAnswer(text=["Nothing that was read concerns any of these matrices."])


def _checkup(
    results: Results, reader: MachineReader | PasteReader, settings: Mapping[str, str], prober: Prober
) -> MatrixCheck:
    guide = build_check_data(results)
    reading = reader.read(guide)
    reading = replace(reading, values={**reading.values, **settings})
    if isinstance(reader, MachineReader):
        reading = _probed(results, guide, reading, prober)
    answer = decide(guide, reading)
    concerned = bool(reading.symptoms) or _uses_its_subject(guide, reading, answer)
    return MatrixCheck(
        results, answer, concerned or any(axis in results.axes for axis in settings), bool(reading.symptoms)
    )


def _probed(results: Results, guide: CheckData, reading: UserConfig, prober: Prober) -> UserConfig:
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
        elif found := trimmed(axis, RegexSearch(output).find(probe.match)):
            values[axis.name] = found[0]
        else:
            notes.append(f"The probe for {axis.name} gave no reading: {shown(probe)}")
    return replace(reading, values=values, notes=notes)


def _uses_its_subject(guide: CheckData, reading: UserConfig, answer: CheckAnswer) -> bool:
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


def _urgency(checkup: MatrixCheck) -> tuple[bool, bool, bool, int]:
    verdict = checkup.answer.verdict
    return not checkup.concerned, verdict != "broken", not checkup.symptomatic, _MAX_PRESSING_FIRST.index(verdict)
