"""Word a diagnosis, and print it. The page and the issue have the same sentences."""

from collections.abc import Iterable
from typing import TextIO

from msgspec import Struct

from envdoctor.doctor.diagnosis import Diagnosis, describe_difference
from envdoctor.doctor.model import FIX_SYNC
from envdoctor.privacy.redaction import redact
from envdoctor.report.views.wording import describe_releases, describe_step
from envdoctor.search.causes.ends import list_doubts
from envdoctor.search.causes.model import Cause
from envdoctor.state import Difference, Key
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.text import Styler, join_limited, make_styler, one_line, pluralize, strip_control_codes, write_lines

_MAX_NAMES = 10
_VERDICTS = {
    "same": "no cause",
    "unreproducible": "not reproduced",
    "inconclusive": "inconclusive",
    "passes": "it passes",
    "not-found": "no cause found",
}
_MAX_SUSPECTS = 30


class CauseText(Struct, frozen=True):
    """One cause in words. `changes` has each change and its releases; `proofs` each claim and whether it was shown."""

    changes: list[tuple[str, str]]
    error: str
    details: list[str]
    proofs: list[tuple[str, bool]]
    # Empty if there is one fix for all causes.
    fix: str


def write_headline(diagnosis: Diagnosis) -> str:
    """Return a line such as "22 differences, 1 cause (9 runs)"."""
    summary = diagnosis.summarize()
    result = _VERDICTS.get(summary.verdict) or pluralize(len(summary.causes), "cause")
    text = f"{result} ({pluralize(summary.runs, 'run')})"
    return text.capitalize() if diagnosis.is_alone else f"{pluralize(summary.differences, 'difference')}, {text}"


def describe_failure(diagnosis: Diagnosis) -> str:
    """Return a line on how the command fails, for a diagnosis with no good side."""
    errors = [run.classification.summary for run in diagnosis.list_runs(diagnosis.ends.get("bad")) if run.failed]
    place = "here" if diagnosis.bad.source == "here" else f"in {diagnosis.bad.label}"
    return redact(f"{one_line(diagnosis.recipe.run)} fails {place}: {errors[0]}") if errors else ""


def list_notes(diagnosis: Diagnosis) -> list[str]:
    """Return what limits the answer."""
    notes = [*diagnosis.notes, *_describe_lock(diagnosis)]
    verdict = diagnosis.conclusion.verdict
    leads = [lead.text for lead in diagnosis.list_leads()]
    if leads and not diagnosis.is_alone:
        notes.append(f"Not tried, and so neither proved nor cleared: {join_limited(leads, _MAX_NAMES)}.")
    if verdict == "same" and not (diagnosis.differences or diagnosis.untried):
        notes.append("No difference between the two sides is known. Check that they are the two that you meant.")
    lacks_program = any("command not found" in run.log for _, run in diagnosis.trials)
    if verdict != "found" and diagnosis.is_rebuilt and lacks_program:
        notes.append("A program was not found. The command has the side's programs and the system's, not your PATH.")
    if verdict == "same" and (diagnosis.is_rebuilt or diagnosis.good.image or diagnosis.bad.image):
        notes.append(
            "The command ran in a copy of this folder, without .git, the folders above it or your home folder."
        )
    if verdict != "found" and (diagnosis.is_rebuilt or diagnosis.good.is_strangers or diagnosis.bad.is_strangers):
        notes.append(
            "A listing or a snapshot could be someone else's, so trials do not get your secret variables or your "
            "files with logins. If the command needs a variable, add it with --good-env and --bad-env."
        )
    if diagnosis.is_rebuilt and diagnosis.conclusion.doubts_rebuild:
        notes.append(
            "A rebuilt side has conda-forge's Python and the packages as they were published. It does not have "
            "edits to installed files, files outside this folder, or another machine's system libraries."
        )
    return [redact(note) for note in dict.fromkeys(notes)]


def describe_causes(diagnosis: Diagnosis) -> list[CauseText]:
    """Return each cause in words."""
    return [_describe_cause(diagnosis, cause) for cause in diagnosis.conclusion.causes]


def describe_fix(diagnosis: Diagnosis) -> tuple[str, bool]:
    """Return what is known about the one fix for all causes, and whether it worked."""
    if not diagnosis.fix.state:
        return redact(diagnosis.fix.problem), False
    is_own = diagnosis.bad.is_real and not diagnosis.is_rebuilt
    is_own &= diagnosis.bad.source != "lock" or bool(diagnosis.fix.way.lock)
    place = "a container of the image" if diagnosis.bad.image else "your environment"
    place = place if is_own else "a trial of the bad side"
    if diagnosis.fix.way.lock and diagnosis.fix.way.lock.pip:
        place += f", also after `{diagnosis.fix.state[FIX_SYNC]}`"
    return f"With this fix, the command passes in {place}. Nothing has been changed yet.", True


def _describe_lock(diagnosis: Diagnosis) -> list[str]:
    """Return a sentence if the fix changes packages, and not the file that they are installed from."""
    way, causes = diagnosis.fix.way, diagnosis.conclusion.causes
    changes_packages = any(key.kind in ("pip", "conda") for cause in causes for key in (*cause.keys, *cause.instead))
    if way.lock or not (diagnosis.fix.line and changes_packages):
        return []
    if lock := way.toolbox.lock:
        why = "no change of it that was tried works" if lock.sync else "its tool is not on PATH, or cannot read it"
        return [f"The next sync may undo the fix, which does not change {lock.file_name}: {why}."]
    return [f"The fix does not change {diagnosis.bad.label}. Make the same change there."] * diagnosis.bad.is_own


def _join_names(keys: Iterable[Key]) -> str:
    return join_limited([key.name for key in keys], _MAX_NAMES)


def _describe_cause(diagnosis: Diagnosis, cause: Cause) -> CauseText:
    exported = diagnosis.export_cause(cause)
    changes = [(describe_step(change), describe_releases(change)) for change in exported.changes]
    if diagnosis.is_alone:
        changes = [(redact(diagnosis.sentences[cause.keys[0]]), changes[0][1])]
    fix = "" if diagnosis.fix.line else exported.fix or ""
    return CauseText(changes, exported.summary, _list_details(diagnosis, cause), _list_proofs(diagnosis, cause), fix)


def _list_details(diagnosis: Diagnosis, cause: Cause) -> list[str]:
    details = []
    if len(cause.changes) > 1:
        details.append("This failure needs these changes together.")
    details += [f"{key.name} {version} has a wheel, and works." for key, version in cause.instead.items()]
    installs = [key for key in dict.fromkeys([*cause.needs, *cause.undone_with]) if key.kind == "install"]
    by_key = diagnosis.by_key
    details += [f"With it, {describe_difference(by_key[key])}." for key in installs if key in by_key]
    if others := [key for key in cause.needs if key not in installs]:
        details.append(f"It takes along {_join_names(others)}.")
    dependents = [key for key in cause.undone_with if key not in cause.needs and key.kind in PACKAGE_SYNTAX]
    if dependents and not (diagnosis.fix.state or diagnosis.fix.way.level):
        details.append(f"The fix does not change {_join_names(dependents)}, which may then need another release too.")
    if cause.fixes_bad and not diagnosis.fix.line and cause.keys[0].kind in ("library", "program", "file"):
        source = "a copy of" if diagnosis.is_alone else "the good side's"
        copied = [key for key, value in cause.undo.items() if value not in (None, "hidden")]
        details += [f"In place of the fix, a trial had {source} {_join_names(copied)}."] if copied else []
    # With no good side, all causes rest on the same runs.
    if not diagnosis.is_alone or cause is diagnosis.conclusion.causes[-1]:
        details += list_doubts(cause.few_runs)
    return details


def _list_proofs(diagnosis: Diagnosis, cause: Cause) -> list[tuple[str, bool]]:
    if diagnosis.is_alone:
        return [("Without this change, the command fails.", True), ("With every change, it passes.", True)]
    this = "this change" if len(cause.changes) == 1 else "these changes"
    causes = diagnosis.conclusion.causes
    how = "in the same way" if cause.fails_alike and cause is causes[0] else "with this error"
    undone = "only this" if len(cause.changes) == 1 else "only these"
    if len(causes) > 1:
        undone = "this and the other cause" if len(causes) == 2 else "this and the other causes"
    along = f" (along with {_join_names(cause.undone_with)})" if cause.undone_with else ""
    if cause.on_good:
        how = "in the same way" if cause.fails_alike else "too, with another error"
    proofs = [(f"Good with only {this} fails {how}.", True)]
    if not cause.breaks_good:
        proofs = [(f"Good with only {this} was not seen to fail, so more of the bad side may play a part.", False)]
    if cause.fixes_bad:
        proofs.append((f"Bad with {undone} undone{along} passes.", True))
    else:
        proofs.append((f"Bad with {undone} undone{along} could not be tried.", False))
    return proofs


def print_diagnosis(diagnosis: Diagnosis, stream: TextIO) -> None:
    """Print the verdict, each cause with its proof, and the fix."""
    style = make_styler(stream)
    failure = describe_failure(diagnosis) if diagnosis.is_alone else ""
    lines = ["", *[one_line(failure), ""] * bool(failure), style(write_headline(diagnosis), "bold")]
    if diagnosis.conclusion.reason:
        first, *rest = redact(diagnosis.conclusion.reason).splitlines()
        lines += ["", one_line(first), *(f"    {one_line(line)}" for line in rest)]
    for cause in describe_causes(diagnosis):
        lines += _list_brief_lines(cause) if diagnosis.is_alone else _list_cause_lines(cause, style)
        lines += [f"    Fix (not run): {strip_control_codes(cause.fix)}"] if cause.fix else []
    claim, worked = describe_fix(diagnosis)
    if diagnosis.fix.line:
        lines += ["", f"{style('Fix:', 'bold')} {strip_control_codes(diagnosis.fix.line)}"]
    if claim:
        lines.append(f"{style('✓', 'green') if worked else '?'} {one_line(claim)}")
    lines += [diagnosis.alternative] * bool(diagnosis.alternative)
    lines += [f"Lead, not proved: {one_line(lead.text)}." for lead in diagnosis.list_leads() if diagnosis.is_alone]
    notes = list_notes(diagnosis)
    if notes:
        lines += ["", *(style(f"Note: {note}", "dim") for note in notes)]
    write_lines(lines, stream)


def _list_cause_lines(cause: CauseText, style: Styler) -> list[str]:
    lines = ["", *(f"{style(f'{step}.', 'bold')} {one_line(releases)}".rstrip() for step, releases in cause.changes)]
    lines.append(f"    {style(cause.error, 'red')}")
    lines += [f"    {one_line(detail)}" for detail in cause.details]
    return lines + [f"    {style('✓', 'green') if shown else '?'} {one_line(claim)}" for claim, shown in cause.proofs]


def _list_brief_lines(cause: CauseText) -> list[str]:
    """With no good side there may be many causes, and the answer should fit one screen."""
    [(sentence, releases)] = cause.changes
    return [f"  {one_line(' '.join([f'{sentence}.', releases, *cause.details]))}".rstrip()]


def print_suspects(suspects: list[Difference], stream: TextIO) -> None:
    """Print what an interrupted diagnosis still suspects."""
    lines = ["", *[f"{pluralize(len(suspects), 'suspect')} left:"] * bool(suspects)]
    lines += [f"    {one_line(describe_difference(suspect))}" for suspect in suspects[:_MAX_SUSPECTS]]
    if len(suspects) > _MAX_SUSPECTS:
        lines.append(f"    and {len(suspects) - _MAX_SUSPECTS:,} more")
    write_lines([*lines, "Run the same command again to go on from here."], stream)
