"""Describe a proved cause in words."""

from envdoctor.results.model import CulpritChange, ProvedCause
from envdoctor.search.chance import describe_few_runs
from envdoctor.util.text import pluralize
from envdoctor.util.versions import sort_key


def describe_cause(cause: ProvedCause) -> str:
    """Return a cause's changes, each with the release in which it broke."""
    sentences = [f"{describe_step(change)}. {describe_releases(change)}".strip() for change in cause.changes]
    return " Together with: ".join(sentences) + (
        f" This {describe_few_runs(cause.few_runs)}." if cause.few_runs else ""
    )


def describe_step(change: CulpritChange) -> str:
    """Return a phrase such as "werkzeug 2.3.4 → 3.0.3"."""
    name = "Python" if change.kind == "python" else change.name
    if change.kind == "env":
        good, bad = ("not set" if value is None else f'"{value}"' for value in (change.good, change.bad))
        return f"{name} {good} → {bad}"
    if change.kind == "file":
        state = "is new" if change.good is None else "is missing" if change.bad is None else "differs"
        return f"The file {name} {state}"
    if change.kind == "install":
        good = f" (on the good side, {change.good})" if change.good else ""
        return f"{name} is installed differently: {change.bad or 'it is as published'}{good}"
    if change.kind in ("library", "program"):
        name = f"The {change.kind} {name}"
        if change.good and change.bad:
            return f"{name} differs: {change.good} → {change.bad}"
    if change.kind in ("apt", "conda"):
        name = f"{name} ({change.kind})"
    if change.bad is None:
        return f"{name} is missing (the good side has {change.good})"
    if change.good is None:
        return f"{name} is added ({change.bad})"
    return f"{name} {change.good} → {change.bad}"


def describe_releases(change: CulpritChange) -> str:
    """Return a sentence about the first bad release, if there is one."""
    if not change.first_bad:
        return ""
    count = len(change.untested or ()) + len(change.yanked or ())
    good, bad = sort_key(change.last_good or "", "version"), sort_key(change.first_bad, "version")
    how = " with another error" if change.error_changes else ""
    if count:
        untested = pluralize(count, "release" if change.untested else "yanked release")
        text = f"{change.last_good} works and {change.first_bad} fails{how}; not tested: {untested} between them."
    elif good is not None and bad is not None and bad < good:
        text = f"{change.last_good} works; {change.first_bad}, the release before, fails{how}."
    else:
        text = f"It broke in {change.first_bad}{how}; {change.last_good}, the release before, works."
    if change.error_changes:
        text += " The error changes to this one between {} and {}.".format(*change.error_changes)
    return text
