"""Parse the panics of Rust and Go."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import normalize_message
from envdoctor.evidence.stacks.frames import get_file_name, is_runtime, normalize_function_name
from envdoctor.results.failures import ErrorParts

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


def find_rust_panic(lines: Sequence[str]) -> tuple[ErrorMatch, int] | None:
    """Return the first panic, which the others mostly follow from, and the index of the line after the last."""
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
    while end < len(lines) and lines[end].startswith((" ", "stack backtrace")):
        end += 1
    parts = ErrorParts(message=message, place=f"{file}:{line}")
    return ErrorMatch(text, identity, names, stack=frames or [Frame(None, "", file=file, line=line)], parts=parts), end


def find_go_panic(lines: Sequence[str]) -> tuple[ErrorMatch, int] | None:
    """Return the first panic or fatal error that has a goroutine's stack, and the index of the line after them all."""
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
    return ErrorMatch(text, identity, [frame.function or "" for frame in own], stack=frames, parts=parts), end


def _parse_rust_backtrace(lines: Sequence[str]) -> list[Frame]:
    frames = []
    start = lines.index("stack backtrace:") if "stack backtrace:" in lines else len(lines)
    for index in range(start + 1, len(lines)):
        if not lines[index].startswith(" "):
            break
        function = _RUST_FUNCTION.fullmatch(lines[index])
        if function:
            place = _RUST_PLACE.fullmatch("".join(lines[index + 1 : index + 2]))
            file, line = (place[1], int(place[2])) if place else (None, None)
            name = normalize_function_name(function[1])
            runtime = is_runtime(name) or name.startswith("__rustc")
            frames.append(Frame(name, "", file=file, line=line, runtime=runtime))
    return frames
