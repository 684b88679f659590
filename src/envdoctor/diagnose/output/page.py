"""Write a diagnosis's page, and the files beside it."""

from pathlib import Path

from msgspec import Struct

from envdoctor.diagnose.diagnosis import Diagnosis
from envdoctor.diagnose.model import Difference
from envdoctor.diagnose.output.issue import format_issue
from envdoctor.diagnose.output.matrix_file import format_matrix
from envdoctor.diagnose.output.wording import describe_causes, list_notes, write_headline
from envdoctor.packages.secrets import redact
from envdoctor.report.site.templating import render
from envdoctor.report.views.marks import outcome_mark
from envdoctor.util.fs import atomic_write

# In the order of the table, with their tones.
_ROLES = {"cause": "crash", "goes along": "fail", "not cleared": "unknown", "not tried": "unknown", "cleared": "pass"}


class _Row(Struct, frozen=True):
    difference: Difference
    role: str


def write_report(diagnosis: Diagnosis, folder: Path) -> Path:
    """Write index.html, issue.md and, if a cause was found, matrix.yaml. Return the page's path."""
    atomic_write(folder / "issue.md", format_issue(diagnosis))
    if diagnosis.conclusion.causes:
        atomic_write(folder / "matrix.yaml", format_matrix(diagnosis, folder))
    else:
        (folder / "matrix.yaml").unlink(missing_ok=True)
    page = render(
        "diagnosis.html",
        diagnosis=diagnosis,
        headline=write_headline(diagnosis),
        causes=list(zip(diagnosis.conclusion.causes, describe_causes(diagnosis), strict=True)),
        notes=list_notes(diagnosis),
        rows=_list_rows(diagnosis),
        role_tones=_ROLES,
        outcome_mark=outcome_mark,
        redact=redact,
    )
    atomic_write(folder / "index.html", page)
    return folder / "index.html"


def _list_rows(diagnosis: Diagnosis) -> list[_Row]:
    """Return each difference with its role. It is cleared if the bad side passes with it."""
    causes = diagnosis.conclusion.causes
    roles = {key: "goes along" for cause in causes for key in (*cause.needs, *cause.undone_with)}
    roles |= {key: "cause" for cause in causes for key in cause.keys}
    other = "cleared" if causes and causes[0].fixes_bad else "not cleared"
    rows = [_Row(difference, roles.get(difference.key, other)) for difference in diagnosis.differences]
    rows += [_Row(difference, "not tried") for difference in diagnosis.untried]
    return sorted(rows, key=lambda row: list(_ROLES).index(row.role))
