"""Check the user's configuration against each matrix of a source."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.check.data.build import build_check_data
from envdoctor.check.model import NOT_INSTALLED, CheckAnswer, CheckData, UserConfig
from envdoctor.check.readers.machine import MachineReader
from envdoctor.check.readers.paste import PasteReader
from envdoctor.check.verdict.decide import decide
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import NONE
from envdoctor.results.model import Results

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
    sources: Sequence[Results], reader: MachineReader | PasteReader, settings: Mapping[str, str], arguments: str
) -> list[MatrixCheck]:
    """Return an answer for each matrix, the most urgent first.

    `settings` are the values given with --set. `arguments` name the results and the environment for `diagnose`.
    """
    axes = dict.fromkeys(axis for results in sources for axis in results.axes)
    for name in settings:
        if name not in axes:
            raise EnvdoctorError(f'--set names no axis: "{name}". {suggest(name, axes)}')
    checks = [_check_matrix(results, reader, settings, arguments) for results in sources]
    return sorted(checks, key=_urgency_key)


def get_overall_answer(checks: Sequence[MatrixCheck]) -> CheckAnswer:
    """Return the most urgent answer. If there are several matrices, only the relevant ones count."""
    if checks[0].is_relevant or len(checks) == 1:
        return checks[0].answer
    return CheckAnswer(text=["Nothing that was read concerns any of these matrices."])


def _check_matrix(
    results: Results, reader: MachineReader | PasteReader, settings: Mapping[str, str], arguments: str
) -> MatrixCheck:
    settings = {axis: value for axis, value in settings.items() if axis in results.axes}
    if isinstance(reader, PasteReader):
        data = build_check_data(results)
        config = reader.read(data, settings)
    else:
        data, config = reader.read(results, settings)
    answer = decide(data, config)
    if answer.diagnose:
        answer = replace(answer, diagnose=answer.diagnose.replace("SOURCE", arguments))
    is_relevant = bool(config.symptoms or settings) or _uses_tested_software(data, config, answer)
    return MatrixCheck(results, answer, is_relevant, bool(config.symptoms))


def _uses_tested_software(data: CheckData, config: UserConfig, answer: CheckAnswer) -> bool:
    """Return whether the user has the software that the matrix is about."""
    named = [pin.package.key for pin in data.pins if pin.named]
    # Every machine has a Python and settings. If the recipe names packages, it is about those, and not its system.
    common = ("python", "machine", "env", "apt") if named else ("python", "machine")
    axes = [axis for axis in data.axes if not any(package.kind in common for package in axis.packages)]
    values = {answer.values.get(axis.name, NONE) for axis in axes} - {NONE}
    if values or any(package.kind != "env" for axis in axes for package in axis.packages):
        return bool(values) and NOT_INSTALLED not in values
    return all(map(config.has, named)) if named else answer.cell is not None


def _urgency_key(matrix: MatrixCheck) -> tuple[bool, bool, bool, int]:
    verdict = matrix.answer.verdict
    return not matrix.is_relevant, verdict != "broken", not matrix.has_symptoms, _MOST_URGENT_FIRST.index(verdict)
