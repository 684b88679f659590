"""The state of an environment: a side, a mix of two, or a set of floors. Searches move between states."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

End = Literal["good", "bad"]
ENDS: tuple[End, End] = ("good", "bad")
OTHER: dict[End, End] = {"good": "bad", "bad": "good"}


class Key(NamedTuple):
    """One thing that can differ. `kind` is one of `KINDS`, or else axis, base or a part of a fix."""

    kind: str
    name: str


KINDS = ("python", "pip", "conda", "apt", "install", "library", "program", "env", "machine", "file")
PYTHON = Key("python", "python")
# It names the environment that a state starts from, where the other keys do not say all about that.
BASE = Key("base", "base")
# New values by key. None removes a thing.
Edits = Mapping[Key, str | None]


class Difference(Struct, frozen=True):
    """One thing that differs between two states. A value is None where the thing is absent."""

    kind: str
    name: str
    good: str | None
    bad: str | None

    @property
    def key(self) -> Key:
        """Return the kind and the name."""
        return Key(self.kind, self.name)


class State(Mapping[Key, str]):
    """An immutable mapping from keys to values. Equal states must behave alike, since they share their runs."""

    def __init__(self, values: Edits) -> None:
        self._values = {key: value for key, value in values.items() if value is not None}
        self._hash = hash(frozenset(self._values.items()))

    @classmethod
    def of(cls, **by_kind: Mapping[str, str | None] | None) -> "State":
        """Return the state with these values, such as `State.of(pip={"numpy": "2.0"})`."""
        return cls(
            {Key(kind, name): value for kind, values in by_kind.items() for name, value in (values or {}).items()}
        )

    def __getitem__(self, key: Key) -> str:
        return self._values[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._values == other._values

    def edit(self, edits: Edits) -> "State":
        """Return a state that has these values instead."""
        return State({**self._values, **edits})

    def select(self, kind: str) -> dict[str, str]:
        """Return the values of one kind, by name."""
        return {key.name: value for key, value in self._values.items() if key.kind == kind}

    def list_edits(self, other: "State") -> dict[Key, str | None]:
        """Return what turns this state into another, apart from its base."""
        keys = {key for key, _ in self._values.items() ^ other._values.items()} - {BASE}
        return {key: other.get(key) for key in sorted(keys)}


def list_differences(good: State, bad: State, kinds: Collection[str] | None = None) -> list[Difference]:
    """Return what differs between two states: Python first, then packages, settings and files."""
    edits = sorted(good.list_edits(bad).items(), key=lambda edit: KINDS.index(edit[0].kind))
    return [Difference(*key, good.get(key), value) for key, value in edits if kinds is None or key.kind in kinds]
