"""Check the user's configuration against each matrix of a source."""

import shlex
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.check.data.axes import build_axes
from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.model import NOT_INSTALLED, CheckData
from envdoctor.check.model import CheckAnswer, UserConfig
from envdoctor.check.readers.machine import MachineReader
from envdoctor.check.readers.paste import PasteReader, clean_matches
from envdoctor.check.readers.probes import Prober, format_command
from envdoctor.check.readers.regex_search import RegexSearch
from envdoctor.check.verdict.decide import decide
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import NONE
from envdoctor.privacy.urls import clean_urls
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


def name_source(check: MatrixCheck, source: str, python: str | None) -> MatrixCheck:
    """Put the results that were read, and the environment that was checked, in the answer's `diagnose` command."""
    arguments = shlex.join([clean_urls(source), *(["--bad", python] if python else [])])
    diagnose = check.answer.diagnose and check.answer.diagnose.replace("SOURCE", arguments)
    return replace(check, answer=replace(check.answer, diagnose=diagnose))


def get_overall_answer(checks: Sequence[MatrixCheck]) -> CheckAnswer:
    """Return the most urgent answer. If there are several matrices, only the relevant ones count."""
    if checks[0].is_relevant or len(checks) == 1:
        return checks[0].answer
    return CheckAnswer(text=["Nothing that was read concerns any of these matrices."])


def _check_matrix(
    results: Results, reader: MachineReader | PasteReader, settings: Mapping[str, str], prober: Prober
) -> MatrixCheck:
    settings = {axis: value for axis, value in settings.items() if axis in results.axes}
    if isinstance(reader, PasteReader):
        data = build_check_data(results)
        config = reader.read(data, settings)
    else:
        data, config = _read_machine(results, reader, settings)
        config = _add_probe_values(results, data, config, prober)
    answer = decide(data, config)
    is_relevant = bool(config.symptoms or settings) or _uses_tested_software(data, config, answer)
    return MatrixCheck(results, answer, is_relevant, bool(config.symptoms))


def _read_machine(results: Results, reader: MachineReader, settings: dict[str, str]) -> tuple[CheckData, UserConfig]:
    """Return the check data, and this machine's configuration with the --set values in it."""
    # A version that is given by hand is about some other environment than the one that happens to be on PATH.
    is_elsewhere = reader.python is None and any(
        axis.name in settings and (axis.versions or axis.is_date) for axis in build_axes(results)
    )
    data = build_check_data(results) if is_elsewhere else build_check_data(results, reader.get_fix_commands())
    config = reader.read(data)
    if is_elsewhere:
        config = replace(config, installed={}, is_chosen=True)
    return data, replace(config, values=config.values | settings)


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
        found = clean_matches(axis, RegexSearch().find(probe.match, output))
        if found:
            values[axis.name] = found[0]
        else:
            notes.append(f"The probe for {axis.name} gave no reading: {format_command(probe.run)}")
    return replace(config, values=values, notes=notes)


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
