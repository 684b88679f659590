"""Parse the errors that end a Node.js program."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import normalize_message
from envdoctor.evidence.stacks.frames import get_file_name
from envdoctor.results.failures import ErrorParts

_ERROR = re.compile(
    r"(?P<cause> +\[cause\]: )?(?P<text>(?P<kind>[\w$.]*(?:Error|Exception))(?: \[\w+\])?(?::(?P<message>.*))?)"
)
_FRAME = re.compile(r" +at (?:async )?(?:(.+?) \()?(?:file://)?([^()]+?):(\d+):\d+\)?(?: \{|,)?")
_FATAL = re.compile(r"FATAL ERROR: .*?(JavaScript heap out of memory|process out of memory)")
# Node 16.9 changed these words.
_OLD_WORDING = re.compile(r"Cannot (read|set) property ('.*') of (\w+)")
_MAX_MESSAGE_LINES = 40


def find_node_error(lines: Sequence[str]) -> tuple[ErrorMatch, int] | None:
    """Return the last cause of the last error, and the index of the line after its stack."""
    chain: list[re.Match[str]] = []
    frames: list[Frame] = []
    heading = None
    start = end = 0
    for index, line in enumerate(lines):
        frame = _parse_frame(line)
        if not frame:
            match = _ERROR.fullmatch(line)
            if match:
                heading, start = match, index
            continue
        if heading and index - start <= _MAX_MESSAGE_LINES:
            chain = [*chain, heading] if heading["cause"] else [heading]
            frames = []
        heading, end = None, index + 1
        frames.append(frame)
    if not chain:
        return _find_thrown_value(lines)
    # The error's properties follow its stack, and are indented.
    while end < len(lines) and lines[end].startswith((" ", "}")):
        end += 1
    return _describe(chain, frames), end


def find_heap_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return Node's report that it ran out of memory. Where that happened is a matter of chance."""
    for line in lines:
        match = _FATAL.match(line)
        if match:
            return ErrorMatch(match[1], (match[1],))
    return None


def _find_thrown_value(lines: Sequence[str]) -> tuple[ErrorMatch, int] | None:
    """Return a thrown value that is not an Error, and so has no stack."""
    for index, line in enumerate(lines):
        if index and line.startswith("(Use `node --trace-uncaught"):
            value = lines[index - 1]
            match = ErrorMatch(f"Uncaught {value}", (normalize_message(value),), parts=ErrorParts(message=value))
            return match, index + 1
    return None


def _describe(chain: Sequence[re.Match[str]], frames: list[Frame]) -> ErrorMatch:
    kind, message = chain[-1]["kind"], chain[-1]["message"] or ""
    own = [frame for frame in frames if not frame.runtime]
    words = normalize_message(_OLD_WORDING.sub(r"Cannot \1 properties of \3 (\1ing \2)", message))
    identity: tuple[object, ...] = (kind, words)
    texts = [match["text"] for match in chain]
    text = texts[-1]
    if own and (kind == "AssertionError" or not words):
        file = get_file_name(own[0].file or "")
        identity = (kind, file, own[0].line)
        text = f"{text.removesuffix(':')} at {file}:{own[0].line}"
    names = [frame.function for frame in own if frame.function]
    chained = texts if len(texts) > 1 else []
    return ErrorMatch(text, identity, names, stack=frames, exceptions=chained, parts=ErrorParts(kind, texts[-1]))


def _parse_frame(line: str) -> Frame | None:
    match = _FRAME.fullmatch(line)
    if not match:
        return None
    function, file, number = match.groups()
    return Frame(function, "", file=file, line=int(number), runtime=file.startswith(("node:", "internal/")))
