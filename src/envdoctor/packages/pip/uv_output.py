"""Read uv's output."""

import re

from envdoctor.errors import BuildFailed, SetupError, Uninstallable
from envdoctor.evidence.error_search import summarize_build_log
from envdoctor.packages.outages import classify_failure

PLANNED = re.compile(r"^ \+ (\S+(?: @ \S+)?)", re.MULTILINE)
NOT_FOUND = re.compile(r"(\S+)\s+was\s+not\s+found\s+in\s+the")
FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([^`]+)`")


def classify_uv_failure(output: str) -> SetupError:
    """Return the error that the output of a failed uv command shows."""
    failed = FAILED_BUILD.search(output)
    if failed and "No solution found" not in output:
        name = failed[1].partition(" @ ")[0].rpartition("/")[2]
        summary = f"{name} does not build: {summarize_build_log(output[failed.end() :])}"
        is_local_project = "file://" in failed[1] and not failed[1].endswith((".tar.gz", ".zip"))
        return classify_failure(output, BuildFailed(summary) if is_local_project else Uninstallable(summary))
    reason = re.search(r"No solution found.*?cause: (.*?)(?:\n\n|\Z)", output, re.DOTALL)
    if reason:
        return classify_failure(output, Uninstallable(_shorten(" ".join(reason[1].split()))))
    refusal = re.search(
        r"incompatible|not compatible|requires Python|Invalid wheel|wheel .*is invalid|Failed to (build|parse)", output
    )
    summary = f"uv: {summarize_build_log(output)}"
    return classify_failure(output, Uninstallable(summary) if refusal else SetupError(summary))


def _shorten(reason: str) -> str:
    reason = reason.replace("we can conclude that your requirements are unsatisfiable", "there is no solution")
    return reason if len(reason) <= 400 else f"{reason[:240]} … {reason[-150:]}"
