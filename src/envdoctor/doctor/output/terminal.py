"""Print a diagnosis."""

from typing import TextIO

from envdoctor.doctor.diagnosis import Diagnosis, describe_difference
from envdoctor.doctor.output.wording import (
    CauseText,
    describe_causes,
    describe_failure,
    describe_fix,
    list_notes,
    write_headline,
)
from envdoctor.privacy.redaction import redact
from envdoctor.state import Difference
from envdoctor.util.terminal import Styler, make_styler, write_lines
from envdoctor.util.text import one_line, pluralize, strip_control_codes

_MAX_SUSPECTS = 30


def print_diagnosis(diagnosis: Diagnosis, stream: TextIO) -> None:
    """Print the verdict, each cause with its proof, and the fix."""
    style = make_styler(stream)
    failure = describe_failure(diagnosis) if diagnosis.is_alone else ""
    lines = ["", *[one_line(failure), ""] * bool(failure), style(write_headline(diagnosis), "bold")]
    if diagnosis.conclusion.reason:
        first, *rest = redact(diagnosis.conclusion.reason).splitlines()
        lines += ["", one_line(first), *(f"    {one_line(line)}" for line in rest)]
    for cause in describe_causes(diagnosis):
        lines += _list_brief_lines(cause) if diagnosis.is_alone else _list_cause_lines(cause, style)
        lines += [f"    Fix (not run): {strip_control_codes(cause.fix)}"] if cause.fix else []
    claim, worked = describe_fix(diagnosis)
    if diagnosis.fix.line:
        lines += ["", f"{style('Fix:', 'bold')} {strip_control_codes(diagnosis.fix.line)}"]
    if claim:
        lines.append(f"{style('✓', 'green') if worked else '?'} {one_line(claim)}")
    lines += [diagnosis.alternative] * bool(diagnosis.alternative)
    lines += [f"Lead, not proved: {one_line(lead.text)}." for lead in diagnosis.list_leads() if diagnosis.is_alone]
    notes = list_notes(diagnosis)
    if notes:
        lines += ["", *(style(f"Note: {note}", "dim") for note in notes)]
    write_lines(lines, stream)


def _list_cause_lines(cause: CauseText, style: Styler) -> list[str]:
    lines = ["", *(f"{style(f'{step}.', 'bold')} {one_line(releases)}".rstrip() for step, releases in cause.changes)]
    lines.append(f"    {style(cause.error, 'red')}")
    lines += [f"    {one_line(detail)}" for detail in cause.details]
    return lines + [f"    {style('✓', 'green') if shown else '?'} {one_line(claim)}" for claim, shown in cause.proofs]


def _list_brief_lines(cause: CauseText) -> list[str]:
    """With no good side there may be many causes, and the answer should fit one screen."""
    [(sentence, releases)] = cause.changes
    return [f"  {one_line(' '.join([f'{sentence}.', releases, *cause.details]))}".rstrip()]


def print_suspects(suspects: list[Difference], stream: TextIO) -> None:
    """Print what an interrupted diagnosis still suspects."""
    lines = ["", *[f"{pluralize(len(suspects), 'suspect')} left:"] * bool(suspects)]
    lines += [f"    {one_line(describe_difference(suspect))}" for suspect in suspects[:_MAX_SUSPECTS]]
    if len(suspects) > _MAX_SUSPECTS:
        lines.append(f"    and {len(suspects) - _MAX_SUSPECTS:,} more")
    write_lines([*lines, "Run the same command again to go on from here."], stream)
