"""Read what earlier releases stored, so that it compares with today's results. Only this parses a summary."""

import re
from functools import lru_cache
from pathlib import Path

from msgspec import structs
from msgspec.structs import replace

from envdoctor.evidence.classify import classify_output
from envdoctor.evidence.hints import HINTS
from envdoctor.evidence.model import Classification, StepResult
from envdoctor.outcome import Outcome
from envdoctor.results.document import find_main_log, read_log_text
from envdoctor.results.failures import EXIT, ErrorParts, FailedTest
from envdoctor.results.model import CellResult, Results

_HINT = re.compile(
    rf" \(({'|'.join(map(re.escape, HINTS))}|it is in Debian's \S+ and in conda-forge's \S+"
    r"|in (?:Debian|Ubuntu) \w+ it is in \S+(?: or \S+)*)\)$"
)
# The forms of a summary. The first that fits gives the parts.
_SUMMARIES = [
    r"(?:The output does not match|Still running|The build was still running|Killed for using) .*",
    r".* died of SIG\w+(?:.*?: (?:uncaught (?P<type>\S+?)(?:: |$))?(?:panicked at \S+ )?(?P<message>.*)|.*)",
    r"(?P<exit>Exit) \d+:? ?(?P<message>.*)",
    r"(?P<test>\S+::\S+) failed:? ?(?P<message>.*)",
    r"(?:panicked at (?P<place>\S+): |Uncaught |[^\s:]+:\d+(?::\d+)?: (?=(?:fatal )?error: ))(?P<message>.*)",
    r"(?P<type>[\w.]+) at (?P<place>\S+:\d+).*",
    r"(?P<message>.*?)(?: in \S+ \(\S+\.go:\d+\)| at \S+\.[cm]?[jt]s:\d+)?",
]
# Summaries that later releases got wrong too: an installer's own remark, or a test's name cut at a space.
_MISREAD = re.compile(
    r"error: subprocess-exited-with-error|hint: "
    r"|ERROR: (?:Failed (?:building wheel|to build)|ResolutionImpossible|Ignored)|\S+::\S+\[[^] ]* failed(?::|$)"
)


def read_error(failure: CellResult | Classification | FailedTest) -> ErrorParts:
    """Return the parts of a failure's error. Older results have only the summary."""
    if failure.error:
        return failure.error
    summary = re.sub(r"\S*…$", "", _HINT.sub("", failure.summary))
    found = next(filter(None, (re.fullmatch(form, summary, re.DOTALL) for form in _SUMMARIES)))
    parts = {name: text for name, text in found.groupdict().items() if text}
    return ErrorParts(**({"type": EXIT} if parts.pop("exit", None) else {}), **parts)


def update_signatures(results: Results, path: Path) -> Results:
    """Return the results with today's signatures. `path` is their site, their folder, or a file in that folder."""
    if not any(map(_may_be_misread, results.cells)):
        return results
    folders = (path, path / results.name, path.parent, path.parent.parent)
    folder = next((folder for folder in folders if (folder / "logs").is_dir()), path)
    cells = [_update_signature(cell, folder) if _may_be_misread(cell) else cell for cell in results.cells]
    return replace(results, cells=cells)


def _may_be_misread(cell: CellResult) -> bool:
    """Return whether a cell has an error that today's rules may read differently."""
    return cell.outcome is Outcome.FAIL and (cell.signature_v1 is None or bool(_MISREAD.match(cell.summary)))


def _update_signature(cell: CellResult, folder: Path) -> CellResult:
    """Return a cell that an earlier release stored, with its log read by today's rules.

    A log mixes stdout and stderr, so it is used only if the first release's rules find in it what they found then.
    """
    log = read_log_text(folder, find_main_log(cell))
    code = next((attempt.exit for attempt in cell.attempts if attempt.outcome is cell.outcome), None)
    read = _classify_log(code or 1, log)
    if not log or read.signature_v1 != (cell.signature_v1 or cell.signature):
        return cell
    if read.signature == cell.signature:
        return replace(cell, signature_v1=read.signature_v1)
    return replace(cell, **structs.asdict(read))


@lru_cache(maxsize=32)  # a history holds the same log many times
def _classify_log(code: int, log: str) -> Classification:
    output = log.rpartition("\n--- run ---\n")[2]
    return classify_output(StepResult(code, output=output, stderr=output))
