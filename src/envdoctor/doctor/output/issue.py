"""Write a bug report in Markdown, ready to paste upstream."""

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.model import Side
from envdoctor.doctor.output.wording import describe_causes, describe_fix, list_notes, write_headline
from envdoctor.privacy.redaction import is_public, redact
from envdoctor.report.formats.markdown_text import code, escape, fence

_LOG_LINES = 40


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
        log = redact(diagnosis.find_failure(cause.state).log).strip() or text.error
        blocks.append(fence("\n".join(log.splitlines()[-_LOG_LINES:])))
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
