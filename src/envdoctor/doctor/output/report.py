"""Write a diagnosis's folder: its page, and beside it a bug report in Markdown that is ready to paste upstream."""

import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from msgspec import Struct

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.model import Side
from envdoctor.doctor.output.matrix_file import format_matrix
from envdoctor.doctor.output.wording import (
    describe_causes,
    describe_failure,
    describe_fix,
    list_notes,
    write_headline,
)
from envdoctor.doctor.secrets import hide_values
from envdoctor.errors import EnvdoctorError
from envdoctor.privacy.redaction import is_public, redact
from envdoctor.report.formats.markdown_text import code, escape, fence, quote_output_end
from envdoctor.report.site.templating import render
from envdoctor.report.views.wording import outcome_mark
from envdoctor.state import Difference
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, lock_folder, remove, scratch_folder
from envdoctor.util.own_files import SITE_MARKER, add_stamp, is_replaceable

# Not in the site of the matrices, which gets published.
DEFAULT_OUT = ".envdoctor"
_NAME = "diagnosis"
# In the order of the table, with their tones.
_ROLES = {"cause": "crash", "goes along": "fail", "not cleared": "unknown", "not tried": "unknown", "cleared": "pass"}


class ReportFolder:
    """Create it before the diagnosis starts. It then knows which reports were written in the meantime."""

    def __init__(self, out: Path) -> None:
        self._out = out
        nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise EnvdoctorError(f"Cannot write the report in {out}. Choose another --out.")
        self._earlier = {path: _identify(path) for path in out.glob(f"{_NAME}*")}

    def write(self, files: Mapping[str, str]) -> Path:
        """Write the files as one folder, and return it: `diagnosis`, or else the first free one with a number."""
        is_new = not self._out.exists()
        self._out.mkdir(parents=True, exist_ok=True)
        if is_new and self._out.name == DEFAULT_OUT:
            atomic_write(self._out / ".gitignore", "*\n")
        with lock_folder(self._out), scratch_folder(self._out, PARTIAL_PREFIX) as scratch:
            atomic_write(scratch / "new" / SITE_MARKER, "")
            for name, text in files.items():
                atomic_write(scratch / "new" / name, add_stamp(name, text))
            names = (_NAME if number == 1 else f"{_NAME}-{number}" for number in count(1))
            folder = next(self._out / name for name in names if self._is_free(self._out / name))
            remove(folder)
            return (scratch / "new").rename(folder)

    def _is_free(self, folder: Path) -> bool:
        if not os.path.lexists(folder):
            return True
        if folder.is_symlink() or not folder.is_dir() or self._earlier.get(folder) != _identify(folder):
            return False
        own = (SITE_MARKER, "index.html", "issue.md", "matrix.yaml")
        return all(path.name in own and is_replaceable(path) for path in folder.iterdir())


def _identify(folder: Path) -> tuple[int, int]:
    status = folder.lstat()
    return status.st_ino, status.st_ctime_ns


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


def format_issue(diagnosis: Diagnosis) -> str:
    """Return the causes, their proofs and logs, and the environment in which the command passes."""
    causes = describe_causes(diagnosis)
    title = "; ".join(step for cause in causes for step, _ in cause.changes)
    heading = code(title) if diagnosis.is_alone else f"The command fails with {code(title)}"
    blocks = [f"# {heading if causes else write_headline(diagnosis)}"]
    blocks.append(fence(diagnosis.recipe.run, "sh"))
    if diagnosis.conclusion.reason:
        blocks.append(fence(diagnosis.conclusion.reason))
    for cause, text in zip(diagnosis.conclusion.causes, causes, strict=True):
        blocks.append("## " + " and ".join(code(step) for step, _ in text.changes))
        facts = [f"{code(step)}: {escape(releases)}" for step, releases in text.changes if releases]
        facts += [escape(line) for line in (*text.details, *(claim for claim, _ in text.proofs))]
        blocks.append("\n".join(f"- {fact}" for fact in facts))
        blocks += [fence(text.error), *quote_output_end(diagnosis.find_failure(cause.state).log)]
        blocks += ["Workaround (not run):", fence(text.fix)] if text.fix else []
    if diagnosis.fix.line:
        blocks += ["## Workaround", fence(diagnosis.fix.line, "sh"), escape(describe_fix(diagnosis)[0])]
    good = diagnosis.described[0] if diagnosis.described else diagnosis.good
    name = "The good environment"
    if diagnosis.is_alone:
        name, good = "The environment", diagnosis.bad
    blocks += [f"<details><summary>{name}</summary>", fence(_list_contents(good)), "</details>"]
    blocks += [f"Note: {escape(note)}" for note in list_notes(diagnosis)]
    blocks.append(f"Measured with `envdoctor diagnose`: {write_headline(diagnosis)}.")
    return redact("\n\n".join(blocks)) + "\n"


def _list_contents(side: Side) -> str:
    lines = [f"# {side.label}"] if side.image else []
    if side.python:
        lines.append(f"# Python {side.python}")
    lines += [f"# conda: {name}={version}" for name, version in (side.conda or {}).items()]
    for name, version in (side.pip or {}).items():
        url = side.urls.get(name)
        if name in side.indexes or name in side.unavailable or (url and not is_public(url)):
            # As a pin, a reader's pip would ask PyPI for it.
            lines.append(f"# {name} {url or version}, which is not from PyPI")
        else:
            lines.append(f"{name} @ {url}" if url else f"{name}=={version}")
    return "\n".join(lines)
