"""Parse what Java, Node.js, Rust, Go and the sanitizers of C print when a program fails, and Java's thread dumps."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import find_crash_site, list_indented, normalize_message
from envdoctor.evidence.stacks.frames import find_program_frames, get_file_name, is_runtime, normalize_function_name
from envdoctor.results.failures import ErrorParts

_JAVA_EXCEPTION = re.compile(
    r'(?:Exception in thread ".*?" |(?P<cause>Caused by: ))?'
    r"(?P<text>(?P<kind>(?:[\w$]+\.)+[\w$]+|[\w$]*(?:Exception|Error))(?::(?P<message>.*))?)"
)
_JAVA_FRAME = re.compile(r"\s+at (?:[\w.@-]*/){0,2}([\w$.<>/-]+)\((?:[^()/]*/)?([^():]*)(?::(\d+))?\)(?: ~?\[.*\])?")
_JAVA_OMITTED = re.compile(r"\s+\.\.\. \d+ (?:more|common frames omitted)")
_JAVA_THREAD = re.compile(r'"(.*)" .*\bnid=(0x[0-9a-f]+|\d+)')
_JAVA_RUNTIME = ("java.", "javax.", "jdk.", "sun.", "com.sun.")
# Their messages do not identify a bug, or are worded differently in each version of Java.
_JAVA_GENERIC = re.compile(r"NullPointer|IndexOutOfBounds|Arithmetic|ClassCast|Assertion")
_NODE_ERROR = re.compile(
    r"(?P<cause> +\[cause\]: )?(?P<text>(?P<kind>[\w$.]*(?:Error|Exception))(?: \[\w+\])?(?::(?P<message>.*))?)"
)
_NODE_FRAME = re.compile(r" +at (?:async )?(?:(.+?) \()?(?:file://)?([^()]+?):(\d+):\d+\)?(?: \{|,)?")
_NODE_FATAL = re.compile(r"FATAL ERROR: .*?(JavaScript heap out of memory|process out of memory)")
# Node 16.9 changed these words.
_NODE_OLD_WORDING = re.compile(r"Cannot (read|set) property ('.*') of (\w+)")
# Before Rust 1.73 the message came first, in quotes.
_RUST_PANIC = re.compile(
    r"thread '.*?' (?:\(\d+\) )?panicked at (?:'(?P<message>.*)', )?(?P<file>\S+):(?P<line>\d+):\d+:?"
)
_RUST_FUNCTION = re.compile(r" +\d+: +(?:0x[0-9a-f]+ - )?(.+)")
_RUST_PLACE = re.compile(r" +at (.+?):(\d+)(?::\d+)?")
_RUST_DEPENDENCY = re.compile(r"/registry/src/|/git/checkouts/|^/rustc/|^library/|/rustlib/")
_GO_PANIC = re.compile(r"(?:panic|fatal error): .+")
_GO_FUNCTION = re.compile(r"(\S+)\([^()]*\)")
_GO_PLACE = re.compile(r"\t(.+?):(\d+)(?: .*)?")
_GO_RUNTIME = re.compile(r"panic$|(?:runtime|testing|sync|internal)[./]")
_SANITIZER_HEADING = re.compile(r"(?:ERROR|WARNING): (\w+Sanitizer): (.+?)(?: on | \(|:| 0x|$)")
_UNDEFINED_BEHAVIOUR = re.compile(r"(\S+?):\d+:\d+: runtime error: (.+)")
_SANITIZER_FRAME = re.compile(r"\s*#(\d+) (?:0x[0-9a-f]+ +)?(?:in )?(.*)")
_SANITIZER_MODULE = re.compile(r"\(([^()]+)\+0x[0-9a-f]+\)")
_SANITIZER_PLACE = re.compile(r"(?<!\S)([^\s:]+):(\d+)(?::\d+)?$")
_SANITIZER_SOURCE = re.compile(r"(?:^| )(?:<null>|\S+:\d+|\S*/\S+)$")


def find_last_report(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last report of Java, Node, Rust or Go."""
    reports = [find(lines) for find in (_find_java_exception, _find_node_error, find_rust_panic, find_go_panic)]
    return max(filter(None, reports), key=lambda report: report.end, default=None)


def _read_chain(
    lines: Sequence[str], pattern: re.Pattern[str], parse_frame: Callable[[str], Frame | None], max_message_lines: int
) -> tuple[list[re.Match[str]], list[Frame], int]:
    """Return the last exception that has a stack and its causes, the last one's frames, and the index after them."""
    chain: list[re.Match[str]] = []
    frames: list[Frame] = []
    heading = None
    start = end = 0
    is_java, is_other = pattern is _JAVA_EXCEPTION, False
    for index, line in enumerate(lines):
        frame = parse_frame(line)
        if not (frame or (is_java and _JAVA_OMITTED.fullmatch(line))):
            if match := pattern.fullmatch(line):
                heading, start = match, index
            is_other = is_java  # frames under another line, such as "Suppressed:", are not this exception's
            continue
        if heading and index - start <= max_message_lines:
            chain = [*chain, heading] if heading["cause"] else [heading]
            frames, is_other = [], False
        heading, end = None, index + 1
        if frame and not is_other:
            frames.append(frame)
    return chain, frames, end


def parse_thread_dump(lines: Sequence[str]) -> dict[int, tuple[str, list[Frame]]]:
    """Return the name and the frames of each thread in a dump, by the kernel's id for it."""
    threads = {}
    frames: list[Frame] = []
    for line in lines:
        heading, frame = _JAVA_THREAD.match(line), _parse_java_frame(line)
        if frame:
            frames.append(frame)
        elif not line[0].isspace():
            frames = []
        if heading:
            threads[int(heading[2], 0)] = heading[1], frames
    return threads


def _find_java_exception(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last cause of the last exception that has a stack trace."""
    chain, frames, end = _read_chain(lines, _JAVA_EXCEPTION, _parse_java_frame, max_message_lines=20)
    if not chain:
        return None
    kind, message = chain[-1]["kind"], chain[-1]["message"] or ""
    own = [frame.function or "" for frame in frames if not frame.runtime]
    identity: tuple[object, ...] = (kind, normalize_message(message.replace("/", ".")))
    if kind.endswith("StackOverflowError"):
        identity = (kind,)
    elif not identity[1] or _JAVA_GENERIC.search(kind):
        identity = (kind, own[:1])
    texts = [match["text"] for match in chain]
    return ErrorMatch(texts[-1], identity, own, stack=frames, exceptions=texts if len(texts) > 1 else [], end=end)


def _parse_java_frame(line: str) -> Frame | None:
    match = _JAVA_FRAME.fullmatch(line)
    if not match:
        return None
    function, file, number = match.groups()
    known = file if "." in file else None  # not "Native Method" or "Unknown Source"
    runtime = function.startswith(_JAVA_RUNTIME)
    return Frame(function, "", file=known, line=int(number) if number else None, runtime=runtime)


def _find_node_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last cause of the last error."""
    chain, frames, end = _read_chain(lines, _NODE_ERROR, _parse_node_frame, max_message_lines=40)
    if not chain:
        return _find_thrown_value(lines)
    kind, message = chain[-1]["kind"], chain[-1]["message"] or ""
    own = [frame for frame in frames if not frame.runtime]
    words = normalize_message(_NODE_OLD_WORDING.sub(r"Cannot \1 properties of \3 (\1ing \2)", message))
    identity: tuple[object, ...] = (kind, words)
    texts = [match["text"] for match in chain]
    text = texts[-1]
    if own and (kind == "AssertionError" or not words):
        file = get_file_name(own[0].file or "")
        identity = (kind, file, own[0].line)
        text = f"{text.removesuffix(':')} at {file}:{own[0].line}"
    names = [frame.function for frame in own if frame.function]
    chained = texts if len(texts) > 1 else []
    # The error's properties follow its stack, and are indented.
    end += len(list_indented(lines[end:], "}"))
    parts = ErrorParts(kind, texts[-1])
    return ErrorMatch(text, identity, names, stack=frames, exceptions=chained, parts=parts, end=end)


def find_heap_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return Node's report that it ran out of memory. Where that happened is a matter of chance."""
    match = next(filter(None, map(_NODE_FATAL.match, lines)), None)
    return ErrorMatch(match[1], (match[1],)) if match else None


def _find_thrown_value(lines: Sequence[str]) -> ErrorMatch | None:
    """Return a thrown value that is not an Error, and so has no stack."""
    for index, line in enumerate(lines):
        if index and line.startswith("(Use `node --trace-uncaught"):
            value = lines[index - 1]
            parts = ErrorParts(message=value)
            return ErrorMatch(f"Uncaught {value}", (normalize_message(value),), parts=parts, end=index + 1)
    return None


def _parse_node_frame(line: str) -> Frame | None:
    match = _NODE_FRAME.fullmatch(line)
    if not match:
        return None
    function, file, number = match.groups()
    return Frame(function, "", file=file, line=int(number), runtime=file.startswith(("node:", "internal/")))


def find_rust_panic(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first panic, which the others mostly follow from. The report ends after the last."""
    panics = [(index, match) for index, match in enumerate(map(_RUST_PANIC.fullmatch, lines)) if match]
    if not panics:
        return None
    start, panic = panics[0]
    message = panic["message"] or "".join(lines[start + 1 : start + 2])
    file, line = panic["file"], int(panic["line"])
    frames = _parse_rust_backtrace(lines[start + 1 : panics[1][0] if len(panics) > 1 else None])
    # A dependency's line numbers change between releases.
    is_dependency = _RUST_DEPENDENCY.search(file)
    identity = (normalize_message(message), get_file_name(file), None if is_dependency else line)
    text = f"panicked at {get_file_name(file) if is_dependency else file}:{line}: {message}"
    names = [frame.function or "" for frame in frames if not frame.runtime]
    end = panics[-1][0] + 2
    end += len(list_indented(lines[end:], "stack backtrace"))
    parts = ErrorParts(message=message, place=f"{file}:{line}")
    stack = frames or [Frame(None, "", file=file, line=line)]
    return ErrorMatch(text, identity, names, stack=stack, parts=parts, end=end)


def find_go_panic(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first panic or fatal error that has a goroutine's stack. The report ends after all stacks."""
    start = next((index for index, line in enumerate(lines) if _GO_PANIC.fullmatch(line)), len(lines))
    frames: list[Frame] = []
    goroutines = end = 0
    for index in range(start + 1, len(lines)):
        goroutines += bool(re.match(r"goroutine \d+ .*\]:$", lines[index]))
        function, place = _GO_FUNCTION.fullmatch(lines[index - 1]), _GO_PLACE.fullmatch(lines[index])
        if place:
            end = index + 1
        if function and place and goroutines == 1:
            runtime = bool(_GO_RUNTIME.match(function[1]))
            frames.append(Frame(function[1], "", file=place[1], line=int(place[2]), runtime=runtime))
    if not frames:
        return None
    message = re.sub(r" \[recovered.*\]$", "", lines[start])
    own = [frame for frame in frames if not frame.runtime]
    site = (own or frames)[0]
    # Only the program's own line numbers are the same in every cell.
    package = (site.function or "").partition(".")[0]
    is_dependency = "@v" in (site.file or "") or (package != "main" and f"/src/{package}/" in (site.file or ""))
    identity = (normalize_message(message), site.function, None if is_dependency or not own else site.line)
    text = f"{message} in {site.function} ({get_file_name(site.file or '')}:{site.line})"
    parts = ErrorParts(message=message, place=f"{site.file}:{site.line}")
    return ErrorMatch(text, identity, [frame.function or "" for frame in own], stack=frames, parts=parts, end=end)


def _parse_rust_backtrace(lines: Sequence[str]) -> list[Frame]:
    frames = []
    start = lines.index("stack backtrace:") if "stack backtrace:" in lines else len(lines)
    for text, below in pairwise([*list_indented(lines[start + 1 :]), ""]):
        function, place = _RUST_FUNCTION.fullmatch(text), _RUST_PLACE.fullmatch(below)
        if function:
            file, line = (place[1], int(place[2])) if place else (None, None)
            name = normalize_function_name(function[1])
            runtime = is_runtime(name) or name.startswith("__rustc")
            frames.append(Frame(name, "", file=file, line=line, runtime=runtime))
    return frames


def find_sanitizer_report(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first report of a sanitizer, with its stack."""
    for index, line in enumerate(lines):
        heading = _SANITIZER_HEADING.search(line) if "Sanitizer" in line else None
        if not heading:
            continue
        sanitizer, problem = heading.groups()
        stack = _parse_sanitizer_stack(lines[index + 1 :])
        frames = [label for label, _ in find_program_frames(stack)]
        text = f"{sanitizer}: {problem}"
        site = ""
        if frames:
            text += f" in {frames[0]}"
            site = find_crash_site(frames)
        return ErrorMatch(text, (sanitizer, problem, site), frames, stack=stack)
    return None


def find_undefined_behaviour(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last report of undefined behaviour. The program continued after the earlier ones."""
    for line in reversed(lines):
        report = _UNDEFINED_BEHAVIOUR.match(line) if ": runtime error: " in line else None
        if report:
            file = get_file_name(report[1])
            return ErrorMatch(file + line[report.end(1) :], (file, normalize_message(report[2])))
    return None


def _parse_sanitizer_stack(lines: Sequence[str]) -> list[Frame]:
    frames: list[Frame] = []
    for line in lines:
        match = _SANITIZER_FRAME.match(line)
        if frames and (not match or match[1] == "0"):
            break
        if match:
            frames.append(_parse_sanitizer_frame(match[2]))
    return frames


def _parse_sanitizer_frame(text: str) -> Frame:
    library = ""
    module = _SANITIZER_MODULE.search(text)
    if module:
        library = module[1]
        text = text[: module.start()]
    function = _SANITIZER_SOURCE.sub("", text.strip())
    place = _SANITIZER_PLACE.search(text.strip())
    file, line = (place[1], int(place[2])) if place else (None, None)
    runtime = is_runtime(normalize_function_name(function))
    return Frame(None if function in ("", "<null>") else function, library, file=file, line=line, runtime=runtime)
