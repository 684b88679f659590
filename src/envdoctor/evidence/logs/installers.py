"""Find the errors of what installs and builds: pip, uv, dependency resolvers, compilers and linkers."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import normalize_message
from envdoctor.results.failures import ErrorParts

# The line above a build's output, which has the same indent. With -v, pip also shows the steps that succeed.
_HEADING = re.compile(
    r" +(?:╰─> )?(?:\[\d+ lines of output\]|Complete output .*:|\[std(?:out|err)\]|(?P<verbose>Running command .*))"
    r"|--- stdout:"
)
_STEP_FAILED = "error: subprocess-exited-with-error"
_END = re.compile(rf"\[end of output\]|---$|-{{40}}$|hint: (?:This|Build|`)|{_STEP_FAILED}")
# What pip and uv add after a build's output.
INSTALLER_REMARK = re.compile(
    r"[ ×│╰]|error: [a-z]+(?:-[a-z]+)+$|ERROR: Could not build wheels|Encountered error while|hint: "
)
# Where uv draws a tree of causes, it also wraps the build's output to this width.
_WRAP_WIDTH = 71
_NEW_MESSAGE = re.compile(r"\s|\w*(?:[Ee]rror|Exception|Warning)\b.*:|Traceback |\S+:\d+:(?:\d+:)? ")
_COMPILER = re.compile(
    r"(?:[^\s:]*/)?(?P<text>(?:[^\s:/]+:\d+(?::\d+)?|<[\w -]+>|cc1\w*|[\w.+-]*(?:gcc|cc|\+\+|clang|lld)[-\d.]*): "
    r"(?:fatal |internal compiler )?[Ee]rror: (?P<message>.+))"
)
_RUSTC = re.compile(r"(?P<text>error\[E\d+\]: (?P<message>.+))")
_LINKER = re.compile(
    r"(?P<text>(?P<message>undefined reference to .+|multiple definition of [^;]+|cannot find -l[^\s:]+))"
)
_LINKER_EXIT = re.compile(r"linker command failed|ld returned \d+ exit status")
_RESOLVER = re.compile(r"No solution found when resolving|Cannot solve the request|have unmet dependencies")
_TREE_PREFIX = re.compile(r"^[\s×│├╰└─▶]*(?:cause: |Caused by: |error: )?")
_MAX_CONFLICT_LINES = 8


def find_failed_build(lines: Sequence[str]) -> tuple[list[str], int] | None:
    """Return the output of the last build that failed, without its indent, and the index of the line after it."""
    found = None
    index = 0
    while index < len(lines):
        line = lines[index]
        index += 1
        if "Cannot import build backend" in line and "╰─> " in "".join(lines[index : index + 1]):
            found = [lines[index].partition("╰─> ")[2]], index + 1
        elif heading := _HEADING.fullmatch(line):
            output = _read_indented(lines, index, len(line) - len(line.lstrip(" ╰─>")), bool(heading["verbose"]))
            index += len(output)
            if not heading["verbose"] or _STEP_FAILED in "".join(lines[index : index + 1]):
                found = output, index
    if found and any(line.startswith("  ╰─▶ ") for line in lines):
        return _unwrap(found[0]), found[1]
    return found


def _read_indented(lines: Sequence[str], start: int, indent: int, is_verbose: bool) -> list[str]:
    output = []
    for index in range(start, len(lines)):
        margin, text = lines[index][:indent], lines[index][indent:]
        if margin.strip() or _END.match(text) or (is_verbose and text.startswith("Running command ")):
            break
        output.append(text)
    return output


def _unwrap(lines: Sequence[str]) -> list[str]:
    """Join each line to the one above, if that had no room for its first word."""
    joined: list[list[str]] = []
    for line in lines:
        if joined and not _NEW_MESSAGE.match(line) and len(f"{joined[-1][-1]} {line.split()[0]}") > _WRAP_WIDTH:
            joined[-1].append(line)
        else:
            joined.append([line])
    return [" ".join(parts) for parts in joined]


def find_pip_refusal(lines: Sequence[str]) -> ErrorMatch | None:
    """Return pip's last report of a missing release or a conflict."""
    found = None
    reason = ""
    for index, line in enumerate(lines):
        if line.startswith(("ERROR: Could not find a version that satisfies", "The conflict is caused by:")):
            reason = line
        elif reason.startswith("The conflict") and re.match(r" +(?:The user requested|.* depends on) ", line):
            reason += f"{'' if reason.endswith(':') else ';'} {line.strip()}"
        elif reason and line.startswith(("ERROR: No matching distribution", "ERROR: ResolutionImpossible")):
            found, reason = ErrorMatch(reason, (normalize_message(reason),), end=index + 1), ""
    return found


def find_compiler_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first error of a compiler or linker. Later ones are mostly caused by it."""
    for line in map(str.strip, lines):
        match = _COMPILER.match(line) or _RUSTC.match(line) or _LINKER.search(line)
        if match and not _LINKER_EXIT.search(line):
            # A missing header is named by its path, which normalize_message would drop if it kept its slashes.
            message = re.sub(r"^\S+(?=: No such file)", lambda path: path[0].replace("/", " "), match["message"])
            place = re.match(r"(?:([^\s:]+:\d+)(?::\d+)?: (?=(?:fatal )?error: ))?(.*)", match["text"])
            parts = ErrorParts(message=place[2], place=place[1] or "") if place else None
            return ErrorMatch(match["text"], ("compiler", normalize_message(message.partition(" [-")[0])), parts=parts)
    return None


def find_resolver_conflict(lines: Sequence[str]) -> ErrorMatch | None:
    """Return a resolver's explanation of a conflict, joined from the lines below its heading."""
    for index, line in enumerate(lines):
        if _RESOLVER.search(line):
            parts = [line.partition(": ")[2] if "Cannot solve" in line else ""]
            for below in lines[index + 1 : index + 1 + _MAX_CONFLICT_LINES]:
                if not re.match(r"[\s│├╰└]", below) or re.match(r"\s*(?:hint|help):", below):
                    break
                parts.append(_TREE_PREFIX.sub("", below))
            text = " ".join(parts).strip() or _TREE_PREFIX.sub("", line)
            return ErrorMatch(text, ("resolver", normalize_message(text)))
    return None
