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
    # The indexes that it allows for each pip package, where it says.
    indexes: dict[str, tuple[str, ...]] = {}
    # The channel of each conda package that is from neither conda-forge nor Anaconda, also under its pip name.
    channels: dict[str, str] = {}
    # It shows a package from a folder or a URL like any other.
    hides_sources: bool = False
