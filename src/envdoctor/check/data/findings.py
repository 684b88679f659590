"""Work out how pasted text can show a finding, from the stored summaries and stacks of its cells."""

import re
from collections.abc import Iterator, Sequence

from envdoctor.check.data.model import CheckFinding, ShownFinding
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.pasted.stacks import is_significant
from envdoctor.check.pasted.text import clean_text
from envdoctor.check.pasted.words import reduce_to_words
from envdoctor.evidence.frames import get_file_name
from envdoctor.evidence.hints import remove_hint
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Finding

_MAX_VARIANTS = 20
# A shorter message must end its sentence, or it would be found in other messages.
_DISTINCT_WORDS = 4

# What a summary adds to the program's own words.
_ADDED_TEXT = re.compile(
    r"^Exit \d+:?|^\S+::\S+ failed:?|^.* died of SIG\w+(?:.*?: (?:uncaught (?:\S+: )?)?|.*)|\S*…$"
    r"|^(?:The output does not match|Still running|The build was still running|Killed for using) .*"
    r"|^[^\s:]+:\d+(?::\d+)?: (?=(?:fatal )?error: )"
    r"|^panicked at \S+ |^Uncaught | in \S+ \(\S+\.go:\d+\)$| at \S+\.[cm]?[jt]s:\d+$"
)
_FAILED_ASSERTION = re.compile(r"(\S+::\S+) failed(?:$|: assert|: AssertionError)")
_BARE_EXCEPTION = re.compile(r"(?!panicked )([\w.]+) at (\S+):(\d+)")
_PYTHON_FRAME = re.compile(r".* \((.+):(\d+)\)")
# Unrelated bugs have these messages, so the place must match too.
_COMMON_MESSAGE = re.compile(r"^(?:Assertion|Index|ZeroDivision|Recursion|FileNotFound|Permission)Error\b|NoneType")
_ONE_WORD_EXIT = re.compile(r"Exit \d+: ([^\s\d]+)")


def convert_finding(finding: Finding, cells: Sequence[CellResult]) -> CheckFinding:
    """Return the finding as `check` needs it. `cells` are those that have its failure."""
    fields = {name: getattr(finding, name) for name in ShownFinding.__struct_fields__}
    if not (finding.link or "").startswith(("http://", "https://")):
        fields["link"] = None
    fields["tests"] = finding.tests[:_MAX_VARIANTS]
    variants = dict.fromkeys((remove_hint(cell.summary), tuple(cell.python_frames[:1])) for cell in cells)
    if finding.tests and finding.outcome is Outcome.FAIL:
        variants = dict.fromkeys((summary, ()) for summary in _list_test_summaries(finding, cells))
        cells = [cell for cell in cells if cell.signature == finding.signature]
    signs = []
    for summary, python_frames in list(variants)[:_MAX_VARIANTS]:
        for sign in _list_signs(finding, summary, python_frames):
            if all(sign) and sign not in signs:
                signs.append(sign)
    # Inlining can give the cells of one finding different stacks.
    stacks = []
    for frames in list(dict.fromkeys(tuple(cell.frames) for cell in cells))[:_MAX_VARIANTS]:
        named = [frame for frame in frames if is_significant(frame)]
        if named and named not in stacks:
            stacks.append(named)
    hints = _list_hints(finding)
    # Ctrl-C may find the same hang on another line.
    has_sure_signs = bool(signs) and finding.outcome is not Outcome.TIMEOUT
    # A test can fail in a way that its summary does not show.
    can_rule_out = bool(has_sure_signs or hints) and not re.match(r"\S+::\S+ failed", finding.summary)
    return CheckFinding(
        ShownFinding(**fields), stacks, signs, hints, can_rule_out, finding.recognize, _describe_own_fix(finding)
    )


def _list_test_summaries(finding: Finding, cells: Sequence[CellResult]) -> Iterator[str]:
    for cell in cells[:_MAX_VARIANTS]:
        for test in cell.tests.failures if cell.tests else ():
            if test.signature == finding.signature:
                yield test.summary


def _describe_own_fix(finding: Finding) -> str:
    """Describe a change that fixes the finding's tests in all its cells, although other tests fail."""
    for fix in finding.fixes:
        if fix.cells == finding.cells and fix.other_failures:
            change = join_words([f"{axis} {value}" for axis, value in fix.change.items()])
            return say("own_fix", change=change)
    return ""


def _list_signs(finding: Finding, summary: str, python_frames: Sequence[str]) -> list[list[str]]:
    """Return the sets of phrases that show one cell's failure. A phrase that is not known is empty."""
    frame = _PYTHON_FRAME.fullmatch(python_frames[0]) if python_frames else None
    place = _describe_place(frame[1], frame[2]) if frame else ""
    message = _reduce_message(summary)
    if finding.outcome is Outcome.CRASH:
        signs = [[message], [reduce_to_words(finding.signal or "crash"), place]]
        # envdoctor's own summary can be pasted too.
        return [*signs, [reduce_to_words(summary.partition(": ")[0])]] if f"{finding.signal} in " in summary else signs
    if finding.outcome is Outcome.TIMEOUT:
        return [[reduce_to_words("hang"), place]]
    test = _FAILED_ASSERTION.match(summary)
    if test:
        return [[reduce_to_words(f"FAILED {test[1]}")]]
    exception = _BARE_EXCEPTION.match(summary)
    if exception:
        return [[reduce_to_words(exception[1]), _describe_place(exception[2], exception[3])]]
    word = _ONE_WORD_EXIT.fullmatch(summary)
    if word and not message and reduce_to_words(word[1]).strip():
        return [[f"\n{reduce_to_words(word[1])}\n"]]
    if place and (_COMMON_MESSAGE.search(summary) or not message):
        return [[message or reduce_to_words(summary.partition(":")[0]) + "\n", place]]
    return [[message]]


def _list_hints(finding: Finding) -> list[str]:
    """Return the phrases that fit this failure, but also fit others."""
    if finding.outcome is Outcome.CRASH:
        return [reduce_to_words(finding.signal or "crash")]
    if finding.outcome is Outcome.TIMEOUT:
        return [reduce_to_words("hang")]
    if finding.outcome is Outcome.OOM:
        return [reduce_to_words("Killed"), reduce_to_words("out of memory")]
    if _COMMON_MESSAGE.search(finding.summary) and _reduce_message(finding.summary):
        return [_reduce_message(finding.summary)]
    return []


def _describe_place(path: str, line: str) -> str:
    return reduce_to_words(f'File "{get_file_name(path)}", line {line}')


def _reduce_message(summary: str) -> str:
    """Return the words of the first sentence that says something, or "" if there is none."""
    for sentence in reduce_to_words(clean_text(_ADDED_TEXT.sub("", summary))).split("\n"):
        count = len(sentence.split())
        if count >= _DISTINCT_WORDS:
            return sentence
        if count > 1:
            return f"{sentence}\n"
    return ""
