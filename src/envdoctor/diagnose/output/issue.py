"""Write a bug report in Markdown, ready to paste upstream."""

import re

from envdoctor.diagnose.diagnosis import Diagnosis
from envdoctor.diagnose.model import Side
from envdoctor.diagnose.output.wording import describe_causes, list_notes, write_headline
from envdoctor.packages.secrets import redact
from envdoctor.util.text import one_line, strip_control_codes

_LOG_LINES = 40


def format_issue(diagnosis: Diagnosis) -> str:
    """Return the causes, their proofs and logs, and the environment in which the command passes."""
    causes = describe_causes(diagnosis)
    title = "; ".join(step for cause in causes for step, _ in cause.changes)
    blocks = [f"# The command fails with {_code(title)}" if causes else f"# {write_headline(diagnosis)}"]
    blocks.append(_fence(diagnosis.recipe.run, "sh"))
    if diagnosis.conclusion.reason:
        blocks.append(_fence(diagnosis.conclusion.reason))
    for cause, text in zip(diagnosis.conclusion.causes, causes, strict=True):
        blocks.append("## " + " and ".join(_code(step) for step, _ in text.changes))
        facts = [f"{_code(step)}: {_escape(releases)}" for step, releases in text.changes if releases]
        facts += [_escape(line) for line in (*text.details, *(claim for claim, _ in text.proofs))]
        blocks.append("\n".join(f"- {fact}" for fact in facts))
        log = diagnosis.find_failure(cause.mix).log.strip() or text.error
        blocks.append(_fence("\n".join(log.splitlines()[-_LOG_LINES:])))
        blocks += ["Workaround:", _fence(text.fix)]
    good = diagnosis.rebuilt[0] if diagnosis.rebuilt else diagnosis.good
    blocks += ["<details><summary>The good environment</summary>", _fence(_list_contents(good)), "</details>"]
    blocks += [f"Note: {_escape(note)}" for note in list_notes(diagnosis)]
    blocks.append(f"Measured with `envdoctor diagnose`: {write_headline(diagnosis)}.")
    return redact("\n\n".join(blocks)) + "\n"


def _list_contents(side: Side) -> str:
    lines = [f"# {side.label}"] if side.image else []
    if side.python:
        lines.append(f"# Python {side.python}")
    lines += [f"# conda: {name}={version}" for name, version in (side.conda or {}).items()]
    for name, version in (side.pip or {}).items():
        lines.append(f"{name} @ {side.urls[name]}" if name in side.urls else f"{name}=={version}")
    return "\n".join(lines)


def _ticks(text: str, least: int) -> str:
    """Return more backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fence(text: str, language: str = "text") -> str:
    text = strip_control_codes(redact(text)).strip("\n")
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def _code(text: str) -> str:
    text = one_line(text)
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>&@#!|~$])", r"\\\1", one_line(text))
