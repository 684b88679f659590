"""Render a diagnosis's page, and the files beside it."""

from pathlib import Path

from msgspec import Struct

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.output.issue import format_issue
from envdoctor.doctor.output.matrix_file import format_matrix
from envdoctor.doctor.output.wording import (
    describe_causes,
    describe_failure,
    describe_fix,
    list_notes,
    write_headline,
)
from envdoctor.doctor.secrets import hide_values
from envdoctor.privacy.redaction import redact
from envdoctor.report.site.templating import render
from envdoctor.report.views.marks import outcome_mark
from envdoctor.state import Difference

# In the order of the table, with their tones.
_ROLES = {"cause": "crash", "goes along": "fail", "not cleared": "unknown", "not tried": "unknown", "cleared": "pass"}


class _Row(Struct, frozen=True):
    difference: Difference
    role: str


def format_report(diagnosis: Diagnosis, out: Path) -> dict[str, str]:
    """Return index.html, issue.md and, if a matrix can show the causes, matrix.yaml. They go in a folder in `out`."""
    matrix = format_matrix(diagnosis, out / "diagnosis")
    files = {"issue.md": format_issue(diagnosis)} | ({"matrix.yaml": matrix} if matrix else {})
    files["index.html"] = render(
        "diagnosis.html",
        diagnosis=diagnosis,
        headline=write_headline(diagnosis),
        causes=list(zip(diagnosis.conclusion.causes, describe_causes(diagnosis), strict=True)),
        fix=describe_fix(diagnosis),
        failure=describe_failure(diagnosis) if diagnosis.is_alone else "",
        notes=list_notes(diagnosis),
        rows=_list_rows(diagnosis),
        role_tones=_ROLES,
        has_matrix=bool(matrix),
        outcome_mark=outcome_mark,
        redact=redact,
    )
    return files


def _list_rows(diagnosis: Diagnosis) -> list[_Row]:
    """Return each difference with its role. It is cleared if the bad side passes with it."""
    causes = diagnosis.conclusion.causes
    roles = {key: "goes along" for cause in causes for key in (*cause.needs, *cause.undone_with)}
    roles |= {key: "cause" for cause in causes for key in cause.keys}
    other = "cleared" if causes and causes[0].fixes_bad else "not cleared"
    by_role = [(difference, roles.get(difference.key, other)) for difference in diagnosis.differences]
    by_role += [(difference, "not tried") for difference in diagnosis.untried]
    rows = [_Row(hide_values(difference, needed=role == "cause"), role) for difference, role in by_role]
    return sorted(rows, key=lambda row: list(_ROLES).index(row.role))
