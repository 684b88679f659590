"""Mistakes in a matrix file, gathered so that all are told at once."""

from dataclasses import dataclass, field

from envdoctor.errors import EnvdoctorError

Place = tuple[str | int, ...]
Position = tuple[int, int]
MOST_SHOWN = 200


class MatrixError(EnvdoctorError):
    """One line per mistake, each as `file:line:column: what and how to mend it`."""


@dataclass
class Node:
    """A piece of YAML as it was typed."""

    value: "str | list[Node] | dict[str, Node] | None"
    position: Position
    key_positions: dict[str, Position] = field(default_factory=dict)
    size: int = 1
    height: int = 0

    def position_of(self, place: Place, *, key: bool = False) -> Position:
        """Parts of `place` that only the models have, such as the index of a bare item, are stepped over."""
        node, key_position = self, self.position
        for part in place:
            if isinstance(node.value, dict) and isinstance(part, str) and part in node.value:
                node, key_position = node.value[part], node.key_positions[part]
            elif isinstance(node.value, list):
                if isinstance(part, int) and part < len(node.value):
                    node = node.value[part]
                else:
                    node = next((item for item in node.value if item.value == part), node)
                key_position = node.position
        return key_position if key else node.position


@dataclass
class Problems:
    file: str
    root: Node = field(default_factory=lambda: Node(None, (1, 1)))
    found: dict[tuple[Position, str], str] = field(default_factory=dict)

    def at(self, position: Position, message: str, example: str = "") -> None:
        """A mistake that many cells meet is told once, with the first one's `example`."""
        self.found.setdefault((position, message), example)

    def add(self, place: Place, message: str, *, key: bool = False, example: str = "") -> None:
        self.at(self.root.position_of(place, key=key), message, example)

    def error(self) -> MatrixError:
        lines = [
            f"{self.file}:{line}:{column}: {message}" + (f" (First in cell {example}.)" if example else "")
            for ((line, column), message), example in sorted(self.found.items())
        ]
        more = [f"… and {len(lines) - MOST_SHOWN:,} more."] if len(lines) > MOST_SHOWN else []
        return MatrixError("\n".join(lines[:MOST_SHOWN] + more))

    def raise_any(self) -> None:
        if self.found:
            raise self.error()
