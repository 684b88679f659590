"""Doubt an answer: withdraw it if the command went around its trial's Python, or read a listing in another way."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.model import Side
from envdoctor.search.causes.model import Conclusion
from envdoctor.trials.journal import Journal
from envdoctor.util.text import join_limited

# They make environments of their own.
_OWN_ENVIRONMENT = re.compile(r"(?<![\w./-])(?:tox|nox|uvx|pipx run|hatch (?:run|test)|conda run)(?![\w.-])")
_PYTHON_FILE = re.compile(r"(.*/(?:site|dist)-packages)/|(.*/lib(?:64)?/python3\.\d+t?)/")
# It has pkg_resources, and runs on every Python from 3.8 on.
_SETUPTOOLS = "69.5.1"
_NEEDS_SETUPTOOLS = re.compile(r"No module named '(?:pkg_resources|setuptools|distutils)\b")


def find_bypass(command: str, opened: Sequence[str], python: str | None, folders: Sequence[str] | None) -> str:
    """Return how a run went around its environment, or "".

    `python` is that environment's series. `folders` are those of its path, or None if they are not known.
    """
    if tool := _OWN_ENVIRONMENT.search(command):
        return f"{tool[0]} runs it in an environment of its own"
    used = dict.fromkeys(match[1] or match[2] for path in opened if (match := _PYTHON_FILE.match(path)))
    if folders is None:
        named = re.findall(r"\bpython(3\.\d+)\b", " ".join(used or [command]))
        fixed = re.search(r"\buv run\b|\S*venv/bin/\S+", command)
        if named and python not in named:
            return f"it starts Python {named[0]}"
        return f"{fixed[0]} starts the project's own environment" if fixed else ""
    foreign = [folder for folder in used if folder not in folders]
    # A tool that is written in Python may run beside the environment's.
    is_only_foreign = not any(folder in folders for folder in used)
    made = [folder for folder in foreign if re.search(r"/\.(?:tox|nox)/", folder)]
    return f"it starts the Python that has {[*made, *foreign][0]}" if made or (foreign and is_only_foreign) else ""


def withdraw_if_bypassed(
    diagnosis: Diagnosis, conclusion: Conclusion, changed: list[str], journal: Journal
) -> Conclusion:
    """Return the conclusion, or `inconclusive`. `changed` has the project's files that have changed meanwhile."""
    if changed:
        names = join_limited(changed, 3)
        diagnosis.notes.append(f"These changed during the diagnosis, perhaps through a trial: {names}.")
    if changed and conclusion.verdict != "found":
        return Conclusion("inconclusive", f"Trials may have seen each other's files.\n{conclusion.reason}")
    differs = {difference.kind for difference in (*diagnosis.differences, *diagnosis.untried)}
    blamed = {key.kind for cause in conclusion.causes for key in cause.keys}
    is_in_doubt = "python" in blamed or (not blamed and differs & {"python", "pip", "conda"})
    for state, run in journal.trials if is_in_doubt else ():
        if run.bypass:
            end = diagnosis.describe_state(state).partition(",")[0]
            reason = f"The command does not use the {end} side's environment, so nothing can be told: {run.bypass}."
            advice = "Write it with `python`, or with a program of the environment."
            return Conclusion("inconclusive", f"{reason}\n{advice}")
    return conclusion


def revise_sides(diagnosis: Diagnosis) -> tuple[Side, Side] | None:
    """Return the sides to try next, or None if the answer stands."""
    good, bad = diagnosis.good, diagnosis.bad
    if diagnosis.conclusion.verdict not in ("same", "unreproducible"):
        return None
    errors = [run.log for run in diagnosis.list_runs(diagnosis.ends.get("good"))]
    if good.hides_installers and "setuptools" not in (good.pip or ()) and any(map(_NEEDS_SETUPTOOLS.search, errors)):
        return _add_setuptools(good), _add_setuptools(bad)
    # A freeze was installed where it was made. So its failed install here is the last thing to suspect.
    if diagnosis.has_failed_installs and not bad.must_install and bad.source in ("listing", "lock"):
        return good, replace(bad, must_install=True)
    return None


def _add_setuptools(side: Side) -> Side:
    if not side.hides_installers or "setuptools" in (side.pip or ()):
        return side
    note = f"{side.label} does not list setuptools, which pip freeze leaves out before Python 3.12"
    pip = {**(side.pip or {}), "setuptools": _SETUPTOOLS}
    return replace(side, pip=pip, notes=[*side.notes, f"{note}; {_SETUPTOOLS} is assumed."])
