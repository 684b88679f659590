"""Mistakes in a matrix file, gathered so that all are told at once."""

from typing import NoReturn

from msgspec import Struct, field

from envdoctor.errors import EnvdoctorError

# The keys and list indexes that lead to a part of the file.
KeyPath = tuple[str | int, ...]
Position = tuple[int, int]
MAX_SHOWN = 200


class MatrixError(EnvdoctorError):
    """One line per mistake, each as `file:line:column: what and how to mend it`."""


class TemplateError(ValueError):
    """It is wrong whatever values its names have."""


class UndefinedNameError(TemplateError):
    pass


class Positions(Struct):
    values: dict[KeyPath, Position] = {}
    keys: dict[KeyPath, Position] = {}

    def of(self, place: KeyPath, *, key: bool = False) -> Position:
        """What was implied rather than typed stands where its nearest typed parent does."""
        while place and place not in self.values:
            place = place[:-1]
        return (self.keys.get(place) if key else None) or self.values.get(place, (1, 1))


class ErrorCollector(Struct):
    file: str
    positions: Positions = field(default_factory=Positions)
    found: dict[tuple[Position, str], str] = {}
    # Parts that could not be read. What follows from their absence is no further mistake.
    unread: set[KeyPath] = set()

    def at(self, position: Position, message: str, example: str = "") -> None:
        """A mistake that many cells meet is told once, with the first one's `example`."""
        self.found.setdefault((position, message), example)
        if len(self.found) > MAX_SHOWN:
            raise self.error()

    def add(self, place: KeyPath, message: str, *, key: bool = False, example: str = "") -> None:
        self.at(self.positions.of(place, key=key), message, example)

    def reject(self, place: KeyPath, message: str, *, key: bool = False) -> None:
        self.unread.add(place)
        self.add(place, message, key=key)

    def refuse(self, position: Position, message: str) -> NoReturn:
        """For a mistake past which nothing can be read."""
        self.at(position, message)
        raise self.error()

    def unread_under(self, *place: str | int) -> bool:
        return any(unread[: len(place)] == place for unread in self.unread)

    def error(self) -> MatrixError:
        lines = [
            _one_line(f"{self.file}:{line}:{column}: {message}" + (f" (First in cell {example}.)" if example else ""))
            for ((line, column), message), example in sorted(self.found.items())
        ]
        return MatrixError("\n".join(lines[:MAX_SHOWN] + ["… and more."] * (len(lines) > MAX_SHOWN)))

    def raise_any(self) -> None:
        if self.found:
            raise self.error()


def _one_line(text: str) -> str:
    """Messages quote the file, whose text may be long or hold line breaks and terminal codes."""
    text = text if len(text) <= 1000 else f"{text[:600]}…{text[-300:]}"
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
