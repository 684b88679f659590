"""A side as it is read, before it is compared with the other."""

from msgspec import Struct

from envdoctor.diagnose.model import Side


class Reading(Struct, frozen=True):
    """A side, with the facts that matter only for some kinds of other side."""

    side: Side
    # The variables that are set, and whose values could be secrets.
    hidden: list[str] = []
    # The Python packages that conda installed, by their pip names.
    conda_as_pip: dict[str, str] = {}
