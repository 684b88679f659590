"""Work out how pasted text can show a finding, from the stored errors and stacks of its cells."""

import re
from collections.abc import Sequence

from envdoctor.check.data.model import CheckFinding, ShownFinding
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.pasted.stacks import is_significant
from envdoctor.check.pasted.text import clean_text
from envdoctor.check.pasted.words import reduce_to_words
from envdoctor.evidence.model import Classification
from envdoctor.evidence.old_results import read_error
from envdoctor.evidence.stacks.frames import get_file_name
from envdoctor.outcome import Outcome
from envdoctor.results.failures import EXIT, ErrorParts
from envdoctor.results.model import CellResult, Finding

_MAX_VARIANTS = 20
# A shorter message must end its sentence, or it would be found in other messages.
_DISTINCT_WORDS = 4

_PYTHON_FRAME = re.compile(r".* \((.+):(\d+)\)")
# Unrelated bugs have these messages, so the place must match too.
_COMMON_MESSAGE = re.compile(r"^(?:Assertion|Index|ZeroDivision|Recursion|FileNotFound|Permission)Error\b|NoneType")


def convert_finding(finding: Finding, cells: Sequence[CellResult]) -> CheckFinding:
    """Return the finding as `check` needs it. `cells` are those that have its failure."""
    fields = {name: getattr(finding, name) for name in ShownFinding.__struct_fields__}
    if not (finding.link or "").startswith(("http://", "https://")):
        fields["link"] = None
    fields["tests"] = finding.tests[:_MAX_VARIANTS]
    variants = dict.fromkeys((read_error(cell), cell.summary, tuple(cell.python_frames[:1])) for cell in cells)
    if finding.tests and finding.outcome is Outcome.FAIL:
        tests = [test for cell in cells[:_MAX_VARIANTS] if cell.tests for test in cell.tests.failures]
        variants = dict.fromkeys(
            (read_error(test), test.summary, ()) for test in tests if test.signature == finding.signature
        )
        cells = [cell for cell in cells if cell.signature == finding.signature]
    example = next((error for error, summary, _ in variants if summary == finding.summary), None)
    example = example or read_error(Classification(finding.outcome, finding.summary))
    signs = []
    for variant in list(variants)[:_MAX_VARIANTS]:
        for sign in _list_signs(finding, *variant):
            if all(sign) and sign not in signs:
                signs.append(sign)
    # Inlining can give the cells of one finding different stacks.
    stacks = []
    for frames in list(dict.fromkeys(tuple(cell.frames) for cell in cells))[:_MAX_VARIANTS]:
        named = [frame for frame in frames if is_significant(frame)]
        if named and named not in stacks:
            stacks.append(named)
    hints = _list_hints(finding, example)
    # Ctrl-C may find the same hang on another line.
    has_sure_signs = bool(signs) and finding.outcome is not Outcome.TIMEOUT
    # A test can fail in a way that its summary does not show.
    can_rule_out = bool(has_sure_signs or hints) and not example.test
    return CheckFinding(
        ShownFinding(**fields), stacks, signs, hints, can_rule_out, finding.recognize, _describe_own_fix(finding)
    )


def _describe_own_fix(finding: Finding) -> str:
    """Describe a change that fixes the finding's tests in all its cells, although other tests fail."""
    for fix in finding.fixes:
        if fix.cells == finding.cells and fix.other_failures:
            change = join_words([f"{axis} {value}" for axis, value in fix.change.items()])
            return say("own_fix", change=change)
    return ""


def _list_signs(finding: Finding, error: ErrorParts, summary: str, python_frames: Sequence[str]) -> list[list[str]]:
    """Return the sets of phrases that show one cell's failure. A phrase that is not known is empty."""
    frame = _PYTHON_FRAME.fullmatch(python_frames[0]) if python_frames else None
    place = _describe_place(frame[1], frame[2]) if frame else ""
    message = _reduce_message(error.message)
    if finding.outcome is Outcome.CRASH:
        signs = [[message], [reduce_to_words(finding.signal or "crash"), place]]
        # envdoctor's own summary can be pasted too.
        return [*signs, [reduce_to_words(summary.partition(": ")[0])]] if f"{finding.signal} in " in summary else signs
    if finding.outcome is Outcome.TIMEOUT:
        return [[reduce_to_words("hang"), place]]
    if error.test and (not error.message or error.message.startswith(("assert", "AssertionError"))):
        return [[reduce_to_words(f"FAILED {error.test}")]]
    if error.type and error.place and not error.message:
        return [[reduce_to_words(error.type), _describe_place(*error.place.rsplit(":", 1))]]
    is_one_word = error.type == EXIT and re.fullmatch(r"[^\s\d]+", error.message)
    if is_one_word and not message and reduce_to_words(error.message).strip():
        return [[f"\n{reduce_to_words(error.message)}\n"]]
    if place and (_COMMON_MESSAGE.search(error.message) or not message):
        return [[message or reduce_to_words(error.message.partition(":")[0]) + "\n", place]]
    return [[message]]


def _list_hints(finding: Finding, error: ErrorParts) -> list[str]:
    """Return the phrases that fit this failure, but also fit others."""
    if finding.outcome is Outcome.CRASH:
        return [reduce_to_words(finding.signal or "crash")]
    if finding.outcome is Outcome.TIMEOUT:
        return [reduce_to_words("hang")]
    if finding.outcome is Outcome.OOM:
        return [reduce_to_words("Killed"), reduce_to_words("out of memory")]
    if _COMMON_MESSAGE.search(error.message) and _reduce_message(error.message):
        return [_reduce_message(error.message)]
    return []


def _describe_place(path: str, line: str) -> str:
    return reduce_to_words(f'File "{get_file_name(path)}", line {line}')


def _reduce_message(message: str) -> str:
    """Return the words of the first sentence that says something, or "" if there is none."""
    for sentence in reduce_to_words(clean_text(message)).split("\n"):
        count = len(sentence.split())
        if count >= _DISTINCT_WORDS:
            return sentence
        if count > 1:
            return f"{sentence}\n"
    return ""
