"""Parse the reports of AddressSanitizer and the other sanitizers."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import find_crash_site, normalize_message
from envdoctor.evidence.stacks.frames import find_program_frames, get_file_name, is_runtime, normalize_function_name

_HEADING = re.compile(r"(?:ERROR|WARNING): (\w+Sanitizer): (.+?)(?: on | \(|:| 0x|$)")
_UNDEFINED = re.compile(r"(\S+?):\d+:\d+: runtime error: (.+)")
_FRAME = re.compile(r"\s*#(\d+) (?:0x[0-9a-f]+ +)?(?:in )?(.*)")
_MODULE = re.compile(r"\(([^()]+)\+0x[0-9a-f]+\)")
_PLACE = re.compile(r"(?<!\S)([^\s:]+):(\d+)(?::\d+)?$")
_SOURCE = re.compile(r"(?:^| )(?:<null>|\S+:\d+|\S*/\S+)$")


def find_sanitizer_report(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first report of a sanitizer, with its stack."""
    for index, line in enumerate(lines):
        heading = _HEADING.search(line) if "Sanitizer" in line else None
        if not heading:
            continue
        sanitizer, problem = heading.groups()
        stack = _parse_first_stack(lines[index + 1 :])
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
        report = _UNDEFINED.match(line) if ": runtime error: " in line else None
        if report:
            file = get_file_name(report[1])
            return ErrorMatch(file + line[report.end(1) :], (file, normalize_message(report[2])))
    return None


def _parse_first_stack(lines: Sequence[str]) -> list[Frame]:
    frames: list[Frame] = []
    for line in lines:
        match = _FRAME.match(line)
        if frames and (not match or match[1] == "0"):
            break
        if match:
            frames.append(_parse_frame(match[2]))
    return frames


def _parse_frame(text: str) -> Frame:
    library = ""
    module = _MODULE.search(text)
    if module:
        library = module[1]
        text = text[: module.start()]
    function = _SOURCE.sub("", text.strip())
    place = _PLACE.search(text.strip())
    file, line = (place[1], int(place[2])) if place else (None, None)
    runtime = is_runtime(normalize_function_name(function))
    return Frame(None if function in ("", "<null>") else function, library, file=file, line=line, runtime=runtime)
