"""Work out how pasted text can show a finding, from the stored errors and stacks of its cells."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import CheckFinding, Fact
from envdoctor.check.pasted.stacks import label_library, label_measured_frames
from envdoctor.check.pasted.text import SIGNALS, clean_text, escape
from envdoctor.evidence.old_results import read_error
from envdoctor.evidence.signatures import PATH, SENTENCE_END, VARYING_WORD, normalize_message
from envdoctor.outcome import Outcome
from envdoctor.results.failures import EXIT, ErrorParts
from envdoctor.results.model import CellResult, Finding

_MAX_VARIANTS = 20
# A shorter message must have its type and end its line, or it would be found in other messages.
_DISTINCT_WORDS = 4

_PYTHON_FRAME = re.compile(r".* \((.+:\d+)\)")
_TYPED_MESSAGE = re.compile(r"(?:\w+\.)*(\w+(?:Error|Exception|Warning)): +(.*)")
_INTERRUPTED = r"KeyboardInterrupt|\^C|^Timeout \(|Still running after"
_KILLED = r"Killed|SIGKILL|[Oo]ut of memory"
# Unrelated bugs have these messages, so the place must match too.
_COMMON_MESSAGE = re.compile(r"^(?:Assertion|Index|ZeroDivision|Recursion|FileNotFound|Permission)Error\b|NoneType")
_MAX_WORDS = 40
_NUMBER = r"(?=\w*\d|tmp)\w+(?:\W{1,9}(?=\w*\d)\w+){0,40}"
# A run of numbers, a function with its class, or a word.
_TOKEN = re.compile(rf"((?:\b(?:{VARYING_WORD.pattern}|tmp\.\w+)\b\W*)+)|([\w.<>]+\.)?(\w+)\(\)|(\w+)")


def convert_finding(finding: Finding, cells: Sequence[CellResult]) -> CheckFinding:
    """Return the finding as `check` needs it. `cells` are those that have its failure."""
    link = finding.link if (finding.link or "").startswith(("http://", "https://")) else None
    variants = dict.fromkeys((read_error(cell), cell.summary, tuple(cell.python_frames[:1])) for cell in cells)
    if finding.tests and finding.outcome is Outcome.FAIL:
        tests = [test for cell in cells[:_MAX_VARIANTS] if cell.tests for test in cell.tests.failures]
        variants = dict.fromkeys(
            (read_error(test), test.summary, ()) for test in tests if test.signature == finding.signature
        )
        cells = [cell for cell in cells if cell.signature == finding.signature]
    signs = [sign for variant in list(variants)[:_MAX_VARIANTS] for sign in _list_signs(finding, *variant)]
    signs = [list(sign) for sign in dict.fromkeys(map(tuple, signs))]
    # Inlining can give the cells of one finding different stacks.
    distinct_frames = list(dict.fromkeys(tuple(cell.frames) for cell in cells))[:_MAX_VARIANTS]
    stacks = list(filter(None, map(label_measured_frames, distinct_frames)))
    libraries = [label_library(cell.symbols[0][0]) for cell in cells if cell.symbols]
    libraries += [stack[0] for stack in stacks if stack[0].startswith("[")]
    # A sign's first fact fits this failure, but also fits others.
    hints = [sign[0][1] for sign in signs] + ([_KILLED] if finding.outcome is Outcome.OOM else [])
    return CheckFinding(
        shown=replace(finding, link=link, tests=finding.tests[:_MAX_VARIANTS]),
        stacks=stacks,
        library=libraries[0] if libraries else "",
        signs=signs,
        hints=list(dict.fromkeys(hints)),
        # A test can fail in a way that its summary does not show.
        can_rule_out=bool(hints) and not any(error.test for error, _, _ in variants),
        own_fix=_describe_own_fix(finding),
    )


def _describe_own_fix(finding: Finding) -> str:
    """Describe a change that fixes the finding's tests in all its cells, although other tests fail."""
    for fix in finding.fixes:
        if fix.cells == finding.cells and fix.other_failures:
            change = join_words([f"{axis} {value}" for axis, value in fix.change.items()])
            return say("own_fix", change=change)
    return ""


def _list_signs(finding: Finding, error: ErrorParts, summary: str, python_frames: Sequence[str]) -> list[list[Fact]]:
    """Return the ways in which text can show one cell's failure."""
    frame = _PYTHON_FRAME.fullmatch(python_frames[0]) if python_frames else None
    path, _, line = (frame[1] if frame else error.place).rpartition(":")
    *folders, file = path.split("/")
    place = ("", rf'(?<![\w.-]){escape(file)}(?:", line |:){escape(line)}\b' if path else "(?!)")
    if finding.outcome is Outcome.TIMEOUT:
        return [[("", _INTERRUPTED), place]]
    message = _describe_message(error)
    is_only_a_type = error.type != EXIT and len(normalize_message(error.message)) < 2
    if message and path and (is_only_a_type or _COMMON_MESSAGE.search(error.message)):
        message.append(place)
    elif message and frame and folders:
        # Other code can raise the same error, so a traceback must go through the same package.
        message.append((r'File "|\.py:\d+:', rf"\b{_spell(folders[-1])}\n?[/\\]"))
    signs = [message]
    if finding.outcome is Outcome.CRASH:
        signs.append([("", SIGNALS.get(finding.signal or "", "|".join(SIGNALS.values()))), place])
        if f"{finding.signal} in " in summary:  # envdoctor's own summary can be pasted too
            signs.append([("", escape(summary.partition(": ")[0]) + r"(?!\w)")])
    elif error.test:
        is_assertion = error.message.startswith(("assert", "AssertionError"))
        signs = [_describe_test(error), [] if is_assertion else message]
    return list(filter(None, signs))


def _describe_message(error: ErrorParts) -> list[Fact]:
    """Return the facts of the first sentence that says something, or none if the error has no words."""
    sentences = re.split(rf"\n|{SENTENCE_END.pattern}", re.sub(r"\S*…$", "", clean_text(error.message)))
    sentence = next((text for text in sentences if len(normalize_message(text)) > 1), sentences[0])
    count = len(normalize_message(sentence))
    typed = _TYPED_MESSAGE.fullmatch(sentence)
    if typed and len(normalize_message(typed[2])) >= _DISTINCT_WORDS:
        # A log may have the message without its type.
        words = _build_message_pattern(typed[2]) + r"(?![.-]\w)"
        return [("", words), (rf"\w(?:Error|Exception|Warning):\s+{words}", rf"\b{_spell(typed[1])}:\s+{words}")]
    if not count:
        return [("", _build_message_pattern(error.type))] if error.type not in ("", EXIT) else []
    end = r"(?![.-]\w)" if count >= _DISTINCT_WORDS or "/" in sentence else r"[^\w\n]*$"
    return [("", ("^" if count == 1 else "") + _build_message_pattern(sentence) + end)]


def _describe_test(error: ErrorParts) -> list[Fact]:
    """Return the facts of a failed test: its name, in any folder that both paths allow, and its error."""
    path, separator, test = error.test.partition("::")
    *folders, file = path.split("/")
    name = r"(?:\S{1,300}/)?"
    for folder in folders[-5:]:
        name = f"(?:{name}{escape(folder)}/)?"
    name = rf"(?<!\S){name}{escape(file + separator + test)}"
    facts = [("", rf"FAILED {name}(?!\S)|{name} (?:FAILED|failed)")]
    message = error.message.removeprefix("AssertionError: ").partition("\n")[0]
    if normalize_message(message):
        # pytest cuts its summary short, and has the whole error in the lines that start with "E".
        facts.append((rf"{name} - \w{{3}}", rf"{name} - (?:Ass|{escape(error.message[:3])}|{escape(message[:3])})"))
        facts.append((rf"{name} - (?!.*\.\.\.$)|^E  ", _build_message_pattern(message)))
    return facts


def _spell(text: str) -> str:
    """Return a pattern for the text, which a terminal may have wrapped at any character."""
    return "\n?".join(map(escape, text))


def _build_message_pattern(message: str) -> str:
    """Return a pattern for the words of a message, up to its second path, whatever its numbers and line breaks."""
    pieces = []
    for piece in PATH.sub("\n", message).split("\n"):
        words = [_build_word_pattern(*groups) for groups in _TOKEN.findall(piece)[:_MAX_WORDS]]
        if words:
            pieces.append(r"\W{1,99}".join(words))
    return r"(?<![\w.])" + r"[\s\S]{1,300}?".join(pieces[:2]) + r"(?!\w)"


def _build_word_pattern(number: str, owner: str, function: str, word: str) -> str:
    if number:
        return _NUMBER
    if function:
        # Python names a function's class only since 3.10.
        return f"(?:{_spell(owner)}\n?)?{_spell(function)}" if owner else rf"(?:[\w.<>]+\.)?{_spell(function)}"
    return _spell(word)
