"""The two sides of a diagnosis, their differences, and the interface of the trials that mix them."""

from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from envdoctor.errors import SetupError
from envdoctor.evidence.classify import classify_setup_error
from envdoctor.evidence.model import Classification
from envdoctor.outcome import Outcome

Kind = Literal["python", "pip", "conda", "apt", "env", "machine", "file"]
End = Literal["good", "bad"]
ENDS: tuple[End, End] = ("good", "bad")
OTHER: dict[End, End] = {"good": "bad", "bad": "good"}


class Key(NamedTuple):
    """One thing that can differ. `name` is a canonical package name, `python`, a variable, a setting or a path."""

    kind: Kind
    name: str


PYTHON = Key("python", "python")
# What a difference has in place of a secret, and of a second one that differs from it.
HIDDEN, HIDDEN_OTHER = "(hidden)", "(hidden, another value)"


class Side(Struct, frozen=True):
    """What is known about one environment. A mapping is None where the side says nothing about that kind."""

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
    # For a date: YYYY-MM-DD. Its packages are filled in from the bad side's.
    date: str | None = None
    # The names among `env` that the user gave on the command line.
    added_env: list[str] = []
    # Sentences for the user about what could not be read or carried over.
    notes: list[str] = []


class Difference(Struct, frozen=True):
    """One thing that differs between the sides. A value is None where the thing is absent."""

    kind: Kind
    name: str
    good: str | None
    bad: str | None

    @property
    def key(self) -> Key:
        """Return the kind and the name."""
        return Key(self.kind, self.name)

    def get_value(self, end: End) -> str | None:
        """Return the value at one end."""
        return self.good if end == "good" else self.bad


class Mix(Struct, frozen=True):
    """One side with some values replaced: by the other side's, or by a release in between. None removes a thing."""

    start: End
    values: dict[Key, str | None] = {}

    @property
    def identity(self) -> object:
        """A hashable value that equal mixes share."""
        return self.start, frozenset(self.values.items())


class TrialResult(Struct, frozen=True):
    """One run of the command."""

    classification: Classification
    log: str = ""
    seconds: float = 0
    # Whether the command was started.
    ran: bool = True
    # Differences that the run is known to have used, such as files that it opened. They only order the search.
    used: frozenset[Key] = frozenset()

    @classmethod
    def from_error(cls, error: SetupError) -> "TrialResult":
        """Return the result of a mix that could not be set up."""
        return cls(classify_setup_error(error), error.log or error.summary, ran=False)

    @property
    def passed(self) -> bool:
        """Whether the command passed."""
        return self.classification.outcome is Outcome.PASS

    @property
    def failed(self) -> bool:
        """Whether the command ran, and failed."""
        return self.ran and self.classification.outcome.failure


class Link(Struct, frozen=True):
    """By its metadata, `package` cannot be at this end's version unless `dependency` is too."""

    end: End
    package: Key
    dependency: Key


class Trials(Protocol):
    """Runs the command in mixes of two sides. It is thread-safe, and never changes a real environment."""

    @property
    def differences(self) -> list[Difference]:
        """Return the differences that a trial can apply."""

    @property
    def notes(self) -> list[str]:
        """Return a sentence for each thing that differs, or may differ, and that no trial can apply."""

    def list_links(self) -> list[Link]:
        """Return which differences must move together."""

    def list_releases(self, difference: Difference) -> list[str] | None:
        """Return the releases between two versions, starting at the good one. Return None if they cannot be tried."""

    def list_yanked(self, difference: Difference) -> list[str]:
        """Return the yanked releases between two versions. Call it only if `list_releases` gave a list."""

    def run_real(self, end: End) -> TrialResult | None:
        """Run the command in the real environment. Return None if there is none, or if `run` uses it anyway."""

    def run(self, mix: Mix) -> TrialResult:
        """Run the command once, in a fresh copy of the current folder."""


def list_differences(good: Side, bad: Side) -> list[Difference]:
    """Return what differs between two sides, for each kind that both of them describe."""
    differences = []
    if good.python and bad.python and not _is_same_python(good.python, bad.python):
        differences.append(Difference("python", "python", good.python, bad.python))
    kinds: tuple[Kind, ...] = ("pip", "conda", "apt", "env", "machine")
    for kind in kinds:
        before, after = getattr(good, kind), getattr(bad, kind)
        if before is None or after is None:
            continue
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                differences.append(Difference(kind, name, before.get(name), after.get(name)))
    return differences


def _is_same_python(first: str, second: str) -> bool:
    """Compare as far as both are known, so that 3.12 is the same as 3.12.4."""
    return all(one == other for one, other in zip(first.split("."), second.split("."), strict=False))
