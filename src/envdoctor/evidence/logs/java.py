"""Parse the stack traces and the thread dumps of Java."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import normalize_message

_EXCEPTION = re.compile(
    r'(?:Exception in thread ".*?" |(?P<cause>Caused by: ))?'
    r"(?P<text>(?P<kind>(?:[\w$]+\.)+[\w$]+|[\w$]*(?:Exception|Error))(?::(?P<message>.*))?)"
)
_FRAME = re.compile(r"\s+at (?:[\w.@-]*/){0,2}([\w$.<>/-]+)\((?:[^()/]*/)?([^():]*)(?::(\d+))?\)(?: ~?\[.*\])?")
_THREAD = re.compile(r'"(.*)" .*\bnid=(0x[0-9a-f]+|\d+)')
_RUNTIME = ("java.", "javax.", "jdk.", "sun.", "com.sun.")
# Their messages do not identify a bug, or are worded differently in each version of Java.
_GENERIC = re.compile(r"NullPointer|IndexOutOfBounds|Arithmetic|ClassCast|Assertion")
_MAX_MESSAGE_LINES = 20


def find_java_exception(lines: Sequence[str]) -> tuple[ErrorMatch, int] | None:
    """Return the last cause of the last exception that has a stack trace, and the index of the line after it."""
    chain: list[re.Match[str]] = []
    frames: list[Frame] = []
    heading = None
    start = end = 0
    in_suppressed = False
    for index, line in enumerate(lines):
        frame = _parse_frame(line)
        if frame or re.fullmatch(r"\s+\.\.\. \d+ (?:more|common frames omitted)", line):
            if heading and index - start <= _MAX_MESSAGE_LINES:
                chain = [*chain, heading] if heading["cause"] else [heading]
                frames, in_suppressed = [], False
            heading, end = None, index + 1
            if frame and not in_suppressed:
                frames.append(frame)
        elif line.lstrip().startswith("Suppressed: "):
            in_suppressed = True
        else:
            match = _EXCEPTION.fullmatch(line)
            if match:
                heading, start = match, index
            in_suppressed = True  # frames under any other line are not this exception's
    if not chain:
        return None
    return _describe(chain, frames), end


def parse_thread_dump(lines: Sequence[str]) -> dict[int, tuple[str, list[Frame]]]:
    """Return the name and the frames of each thread in a dump, by the kernel's id for it."""
    threads = {}
    frames: list[Frame] = []
    for line in lines:
        heading, frame = _THREAD.match(line), _parse_frame(line)
        if frame:
            frames.append(frame)
        elif not line[0].isspace():
            frames = []
        if heading:
            threads[int(heading[2], 0)] = heading[1], frames
    return threads


def _describe(chain: Sequence[re.Match[str]], frames: list[Frame]) -> ErrorMatch:
    kind, message = chain[-1]["kind"], chain[-1]["message"] or ""
    own = [frame.function or "" for frame in frames if not frame.runtime]
    identity: tuple[object, ...] = (kind, normalize_message(message.replace("/", ".")))
    if kind.endswith("StackOverflowError"):
        identity = (kind,)
    elif not identity[1] or _GENERIC.search(kind):
        identity = (kind, own[:1])
    texts = [match["text"] for match in chain]
    return ErrorMatch(texts[-1], identity, own, stack=frames, exceptions=texts if len(texts) > 1 else [])


def _parse_frame(line: str) -> Frame | None:
    match = _FRAME.fullmatch(line)
    if not match:
        return None
    function, file, number = match.groups()
    known = file if "." in file else None  # not "Native Method" or "Unknown Source"
    return Frame(function, "", file=known, line=int(number) if number else None, runtime=function.startswith(_RUNTIME))
