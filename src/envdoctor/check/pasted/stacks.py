"""Find native stacks in pasted text and compare them with a finding's. The patterns are valid in JavaScript too."""

import re
from collections.abc import Sequence
from itertools import islice

from envdoctor.check.pasted.text import FLAGS, rewrite
from envdoctor.evidence.stacks.frames import is_runtime, normalize_function_name

MAX_FRAME_LINES = 1000
# A debugger shows inlined callees that the tracer does not, so the crash site may lie a little way down.
SITE_DEPTH = 3

# Groups: the frame's number, its library, and the rest.
FRAME_LINE = "|".join(
    (
        r"^(?:\* )?frame #(\d{1,5}): (?:0x[0-9a-f]{1,16} )?(\S{1,200}) (.{1,1000})",  # lldb
        r"^#(\d{1,5}) {1,9}()(?:0x[0-9a-f]{1,16} (?:in )?|(?=[^\n]{1,1000}[(/:]))(.{1,1000})",  # gdb, sanitizers
        r"^()(/[^\s(]{1,300})\((.{1,1000}?)\+0x[0-9a-f]{1,16}\) ?\[0x",  # strace -k
    )
)
AFTER_NAME = r" \((?:[\w@]{1,99}=|\)(?![>,]))| (?:at |from |\+ \d|\[inlined\]|\(?/|\S{1,300}:\d+(?::\d+)?$)"
FROM_LIBRARY = r"(?: from |\((?=\S{1,300} ?\+ ?0x))([^\s+]{1,300}(?:\+\+\S{1,99}?)?)(?:$| ?\+ ?0x)"
LIBRARY_RULES = ((r"^.*/|(?:-[0-9a-f]{8})?\.[^/]*$", ""),)
UNNAMED_FRAME = r"^$|^[?(]|^n/a$|^___lldb_unnamed"
MANGLED_FRAME = r"^_{1,2}Z[A-Z\d]"
# Frames that are in every program.
COMMON_FRAME = r"^(?:main|operator\(\))$|^<|\{lambda\}|^signal handler|^called>?$"
APPLE_RUNTIME = r"^(?:lib(?:system_|c\+\+|objc|dyld)|dyld$)"


def parse_stacks(text: str) -> list[list[str]]:
    """Return the frames of each stack in cleaned text, innermost first, without common and runtime frames.

    A frame with no name is its library in brackets. It is empty if it has no library either, or a mangled name.
    """
    stacks: list[list[str]] = []
    for match in islice(re.finditer(FRAME_LINE, text, FLAGS), MAX_FRAME_LINES):
        number, library, rest = (group for group in match.groups() if group is not None)
        if number == "0" or not stacks:
            stacks.append([])
        from_library = re.search(FROM_LIBRARY, rest, FLAGS)
        if from_library:
            library = from_library[1]
        name = normalize_function_name(re.split(AFTER_NAME, rest, maxsplit=1, flags=FLAGS)[0])
        if not (re.search(COMMON_FRAME, name) or is_runtime(name, library) or re.search(APPLE_RUNTIME, library)):
            stacks[-1].append(label_library(library) if re.search(UNNAMED_FRAME, name) else _drop_mangled(name))
    return stacks


def label_library(path: str) -> str:
    """Return a library's name in brackets, without its folder and version."""
    return path and f"[{rewrite(LIBRARY_RULES, path)}]"


def label_measured_frames(frames: Sequence[str]) -> list[str]:
    """Return a cell's frames as `parse_stacks` would give them, each once."""
    labels = [label_library(frame[1:-1]) if frame.startswith("[") else _drop_mangled(frame) for frame in frames]
    return [name for name in dict.fromkeys(labels) if name and not (re.search(COMMON_FRAME, name) or is_runtime(name))]


def _drop_mangled(name: str) -> str:
    return "" if re.search(MANGLED_FRAME, name) else name


def is_same_stack(pasted: Sequence[str], measured: Sequence[str]) -> bool:
    """Return whether two stacks show the same crash.

    Shared callers prove nothing. The crash site must match, and either be specific or be backed by a second frame.
    """
    pasted = [name for name in dict.fromkeys(pasted) if name]
    if measured[0] not in pasted[:SITE_DEPTH]:
        return False
    site = measured[0]
    if pasted[0] == site and ("::" in site or len(pasted) == 1 or len(measured) == 1):
        return True
    return len(set(pasted) & set(measured)) > 1
