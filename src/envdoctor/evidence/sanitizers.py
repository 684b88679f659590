"""Reports of AddressSanitizer and its relatives."""

import re
from collections.abc import Sequence

from envdoctor.evidence.frames import file_name, own_frames
from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import crash_site, normalize_message

_HEADING = re.compile(r"(?:ERROR|WARNING): (\w+Sanitizer): (.+?)(?: on | \(|:| 0x|$)")
_UNDEFINED = re.compile(r"(\S+?):\d+:\d+: runtime error: (.+)")
_FRAME = re.compile(r"\s*#(\d+) (?:0x[0-9a-f]+ +)?(?:in )?(.*)")
_MODULE = re.compile(r"\(([^()]+)\+0x[0-9a-f]+\)")
_SOURCE = re.compile(r"(?:^| )(?:<null>|\S+:\d+|\S*/\S+)$")


def sanitizer_report(lines: Sequence[str]) -> ErrorMatch | None:
    for index, line in enumerate(lines):
        if "Sanitizer" in line and (heading := _HEADING.search(line)):
            frames = own_frames(_first_stack(lines[index + 1 :]))
            text = f"{heading[1]}: {heading[2]}" + (f" in {frames[0]}" if frames else "")
            return ErrorMatch(text, (heading[1], heading[2], crash_site(frames) if frames else ""), frames)
    return None


def undefined_behaviour(lines: Sequence[str]) -> ErrorMatch | None:
    """The last report, since a program carries on after all but a fatal one."""
    for line in reversed(lines):
        if ": runtime error: " in line and (report := _UNDEFINED.match(line)):
            return ErrorMatch(
                file_name(report[1]) + line[report.end(1) :], (file_name(report[1]), normalize_message(report[2]))
            )
    return None


def _first_stack(lines: Sequence[str]) -> list[Frame]:
    frames: list[Frame] = []
    for line in lines:
        frame = _FRAME.match(line)
        if frames and (not frame or frame[1] == "0"):
            break
        if frame:
            module = _MODULE.search(frame[2])
            function = _SOURCE.sub("", (frame[2][: module.start()] if module else frame[2]).strip())
            frames.append(Frame(None if function in ("", "<null>") else function, module[1] if module else ""))
    return frames
