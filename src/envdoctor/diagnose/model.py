"""The two sides of a diagnosis, and the interface of the trials that mix them."""

from concurrent.futures import Executor
from typing import Literal, Protocol

from msgspec import Struct

from envdoctor.search.causes.model import Problem
from envdoctor.search.runs import Run
from envdoctor.state import Difference, State, list_differences

# What a difference has in place of a secret, and of a second one that differs from it.
HIDDEN, HIDDEN_OTHER = "(hidden)", "(hidden, another value)"


class Side(Struct):
    """What is known about one environment. Only `read_sides` fills it in, and trials work on its `state`.

    A mapping is None where the side says nothing about that kind.
    """

    # As the user typed it.
    label: str
    source: Literal["environment", "here", "listing", "snapshot", "image", "date"]
    # As exact as it is known: "3.12" or "3.12.4".
    python: str | None = None
    # `pip` leaves out what conda or apt installed, and `conda` leaves out Python itself.
    pip: dict[str, str] | None = None
    conda: dict[str, str] | None = None
    apt: dict[str, str] | None = None
    env: dict[str, str] | None = None
    # By the names, and in the spelling, of a recipe's `machine` key.
    machine: dict[str, str] | None = None
    conda_builds: dict[str, str] = {}
    # For a package in `pip` that did not come from an index: the URL or absolute path to install it from.
    urls: dict[str, str] = {}
    # For a package in `pip` that belongs to a private index: that index.
    indexes: dict[str, str] = {}
    # The packages in `pip` or `conda` that cannot be had from their own source, each with the reason.
    unavailable: dict[str, str] = {}
    # Projects that are installed in editable mode, and their folders. They are not in `pip`.
    editable: dict[str, str] = {}
    # The real environment, where there is one: the path of its Python on this machine, or an image's name.
    interpreter: str | None = None
    image: str | None = None
    # The names among `env` that the user gave on the command line.
    added_env: list[str] = []
    # Sentences for the user about what could not be read or carried over.
    notes: list[str] = []

    @property
    def state(self) -> State:
        """Return its Python, packages, variables and machine settings."""
        kinds = {"pip": self.pip, "conda": self.conda, "apt": self.apt, "env": self.env, "machine": self.machine}
        return State.of(python={"python": self.python}, **kinds)

    def describes(self, kind: str) -> bool:
        """Return whether the side says anything about a kind."""
        return getattr(self, kind) is not None


class Trials(Protocol):
    """Runs the command in states between two sides. It is thread-safe, and never changes a real environment."""

    # A sentence for each thing that differs, or may differ, and that no trial can apply.
    notes: list[str]
    # Whether the two ends have all that the sides describe.
    is_exact: bool

    @property
    def rebuilt(self) -> tuple[Side, Side] | None:
        """Return the two ends as they were rebuilt, or None if they are the real environments."""

    def prepare(self, executor: Executor) -> Problem:
        """Set up the two ends, and return what there is to search. Raise SetupError if that cannot be done."""

    def run(self, state: State) -> Run:
        """Run the command once, in a fresh copy of the current folder. Raise SetupError if it cannot be started."""


def compare_sides(good: Side, bad: Side) -> list[Difference]:
    """Return what differs between two sides, for each kind that both of them describe."""
    kinds = [kind for kind in ("pip", "conda", "apt", "env", "machine") if good.describes(kind) and bad.describes(kind)]
    # Pythons are compared as far as both are known, so that 3.12 is the same as 3.12.4.
    numbers = zip(good.python.split("."), bad.python.split("."), strict=False) if good.python and bad.python else ()
    if any(one != other for one, other in numbers):
        kinds.append("python")
    return list_differences(good.state, bad.state, kinds)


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
