"""Check the user's configuration against each matrix of a source."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.model import CheckData
from envdoctor.check.model import NOT_INSTALLED, CheckAnswer, UserConfig
from envdoctor.check.readers.machine import MachineReader
from envdoctor.check.readers.paste import PasteReader, clean_matches
from envdoctor.check.readers.probes import Prober, format_command
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.verdict.decide import decide
from envdoctor.check.verdict.pins import get_pins
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import NONE
from envdoctor.results.model import AxisInfo, Results

_MOST_URGENT_FIRST = ("broken", "depends", "unknown", "ok")


class MatrixCheck(Struct, frozen=True):
    """The answer for one matrix."""

    results: Results
    answer: CheckAnswer
    # Whether the user has anything that this matrix is about. Every machine has a Python, so that is not enough.
    is_relevant: bool
    # Whether the pasted text matches one of the matrix's findings.
    has_symptoms: bool


def check_matrices(
    sources: Sequence[Results], reader: MachineReader | PasteReader, settings: Mapping[str, str], prober: Prober
) -> list[MatrixCheck]:
    """Return an answer for each matrix, the most urgent first. `settings` are the values given with --set."""
    axes: dict[str, list[str]] = {}
    for results in sources:
        axes.update(results.axes)
    for name in settings:
        if name not in axes:
            raise EnvdoctorError(f'--set names no axis: "{name}". {suggest(name, axes)}')
    checks = [_check_matrix(results, reader, settings, prober) for results in sources]
    return sorted(checks, key=_urgency_key)


def get_overall_answer(checks: Sequence[MatrixCheck]) -> CheckAnswer:
    """Return the most urgent answer. If there are several matrices, only the relevant ones count."""
    if checks[0].is_relevant or len(checks) == 1:
        return checks[0].answer
    return CheckAnswer(text=["Nothing that was read concerns any of these matrices."])


def _check_matrix(
    results: Results, reader: MachineReader | PasteReader, settings: Mapping[str, str], prober: Prober
) -> MatrixCheck:
    data = build_check_data(results)
    config = reader.read(data)
    config = replace(config, values={**config.values, **settings})
    if isinstance(reader, MachineReader):
        config = _add_probe_values(results, data, config, prober)
    answer = decide(data, config)
    has_symptoms = bool(config.symptoms)
    has_setting = any(axis in results.axes for axis in settings)
    is_relevant = has_symptoms or has_setting or _uses_tested_software(data, config, answer)
    return MatrixCheck(results, answer, is_relevant, has_symptoms)


def _add_probe_values(results: Results, data: CheckData, config: UserConfig, prober: Prober) -> UserConfig:
    """Run the probes of the axes that have no value yet.

    A program may be present although its package is not, for example if it was built by hand.
    """
    values, notes = dict(config.values), list(config.notes)
    for axis in data.axes:
        probe = results.axis_info.get(axis.name, AxisInfo()).probe
        if not probe or values.get(axis.name, NOT_INSTALLED) != NOT_INSTALLED:
            continue
        output = prober.run(axis.name, probe)
        if output is None:
            values.pop(axis.name, None)
            notes.append(f"To read {axis.name}, allow this command with --run-probes: {format_command(probe.run)}")
            continue
        found = clean_matches(axis, RegexSearch(output).find(probe.match))
        if found:
            values[axis.name] = found[0]
        else:
            notes.append(f"The probe for {axis.name} gave no reading: {format_command(probe.run)}")
    return replace(config, values=values, notes=notes)


def _uses_tested_software(data: CheckData, config: UserConfig, answer: CheckAnswer) -> bool:
    """Return whether the user has the software that the matrix is about."""
    values = [config.values.get(axis.name) for axis in data.axes if axis.name != "python"]
    if NOT_INSTALLED in values:
        return False
    if any(value not in (None, NONE) for value in values):
        return True
    for axis in data.axes:
        if any(package.kind not in ("python", "env") for package in axis.packages):
            return False
    # Only the interpreter, the date or a variable varies, so the matrix is about its pinned packages.
    has_pins = False
    for cell in data.cells:
        keys = [package.key for package, _ in get_pins(data, cell) if package.kind == "pip"]
        if keys:
            has_pins = True
            if all(config.has(key) for key in keys):
                return True
    return not has_pins and answer.cell is not None


def _urgency_key(matrix: MatrixCheck) -> tuple[bool, bool, bool, int]:
    verdict = matrix.answer.verdict
    return not matrix.is_relevant, verdict != "broken", not matrix.has_symptoms, _MOST_URGENT_FIRST.index(verdict)
