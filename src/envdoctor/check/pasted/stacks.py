"""Native stacks in pasted text, and whether one is a finding's. The patterns are valid in JavaScript too."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from envdoctor.check.pasted.text import FLAGS
from envdoctor.evidence.frames import function_name, is_runtime

MAX_LINES = 1000
# A debugger shows inlined callees that the tracer does not, so the crash site may lie a little way down.
SITE_DEPTH = 3

# Groups: the frame's number, its library, and the rest.
FRAME_LINE = "|".join(
    (
        r"^(?:\* )?frame #(\d{1,5}): (?:0x[0-9a-f]{1,16} )?(\S{1,200}) (.{1,1000})",  # lldb
        r"^#(\d{1,5}) {1,9}()(?:0x[0-9a-f]{1,16} (?:in )?)?(.{1,1000})",  # gdb, sanitizers
        r"^()(/[^\s(]{1,300})\((.{1,1000}?)\+0x[0-9a-f]{1,16}\) ?\[0x",  # strace -k
    )
)
AFTER_NAME = r" \((?:[\w@]{1,99}=|\)(?![>,]))| (?:at |from |\+ \d|\[inlined\]|\(?/|\S{1,300}:\d+(?::\d+)?$)"
FROM_LIBRARY = r" from (\S{1,300})$"
# Frames that are in every program, or have no name.
INSIGNIFICANT_FRAME = r"^(?:main|operator\(\))?$|^[\[?(<]|\{lambda\}|^signal handler|^called>?$|^___lldb_unnamed"
APPLE_RUNTIME = r"^(?:lib(?:system_|c\+\+|objc|dyld)|dyld$)"


def pasted_frames(text: str) -> list[list[str]]:
    """Each stack in tidied text, innermost first, without the frames that tell no bug apart."""
    stacks: list[list[str]] = []
    for match in islice(re.finditer(FRAME_LINE, text, FLAGS), MAX_LINES):
        number, library, rest = (group for group in match.groups() if group is not None)
        if number == "0" or not stacks:
            stacks.append([])
        if named := re.search(FROM_LIBRARY, rest, FLAGS):
            library = named[1]
        name = function_name(re.split(AFTER_NAME, rest, maxsplit=1, flags=FLAGS)[0])
        if not is_runtime(name, library) and not re.search(APPLE_RUNTIME, library):
            stacks[-1] += significant_frames([name])
    return stacks


def significant_frames(frames: Iterable[str]) -> list[str]:
    return [name for name in frames if not re.search(INSIGNIFICANT_FRAME, name) and not is_runtime(name)]


def same_stack(pasted: Sequence[str], measured: Sequence[str]) -> bool:
    """Shared callers prove nothing; the crash site does, if its name is specific or a second frame agrees."""
    if not measured or measured[0] not in pasted[:SITE_DEPTH]:
        return False
    alone = pasted[0] == measured[0] and ("::" in measured[0] or len(pasted) == 1 or len(measured) == 1)
    return alone or len(set(pasted) & set(measured)) > 1
