"""Read a listing in another way, once the first has explained nothing."""

import re

from msgspec.structs import replace

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.model import Side

# It has pkg_resources, and runs on every Python from 3.8 on.
_SETUPTOOLS = "69.5.1"
_NEEDS_SETUPTOOLS = re.compile(r"No module named '(?:pkg_resources|setuptools|distutils)\b")


def revise_sides(diagnosis: Diagnosis) -> tuple[Side, Side] | None:
    """Return the sides to try next, or None if the answer stands."""
    good, bad = diagnosis.good, diagnosis.bad
    if diagnosis.conclusion.verdict not in ("same", "unreproducible"):
        return None
    errors = [diagnosis.trials[number][1].log for number in diagnosis.list_trials(diagnosis.ends.get("good"))]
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
    return replace(
        side,
        pip={**(side.pip or {}), "setuptools": _SETUPTOOLS},
        notes=[*side.notes, f"{note}; {_SETUPTOOLS} is assumed."],
    )
