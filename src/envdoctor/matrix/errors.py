"""Collect the errors in a matrix file, so that all of them are reported at once."""

from typing import NoReturn

from msgspec import Struct, field

from envdoctor.errors import EnvdoctorError

# The keys and list indexes that lead to a part of the file.
KeyPath = tuple[str | int, ...]
Position = tuple[int, int]
MAX_SHOWN = 200


class MatrixError(EnvdoctorError):
    """A matrix file is invalid. The text has one line for each error: `file:line:column: message`."""


class TemplateError(ValueError):
    """A template is wrong, whatever values its names have."""


class UndefinedNameError(TemplateError):
    """A template uses a name that the cell does not have."""


class Positions(Struct):
    """The line and column of each key and value in a matrix file."""

    values: dict[KeyPath, Position] = {}
    keys: dict[KeyPath, Position] = {}

    def find(self, place: KeyPath, *, key: bool = False) -> Position:
        """Return the position of a value, or of its key. A part that is not in the file gets that of its parent."""
        while place and place not in self.values:
            place = place[:-1]
        if key and place in self.keys:
            return self.keys[place]
        return self.values.get(place, (1, 1))


class ErrorCollector(Struct):
    """The errors found so far in one matrix file."""

    file: str
    positions: Positions = field(default_factory=Positions)
    # For each position and message, the id of the first cell that had the error, or "".
    messages: dict[tuple[Position, str], str] = {}
    # Parts that could not be read. Errors that only follow from their absence are not reported.
    unreadable: set[KeyPath] = set()

    def add_at(self, position: Position, message: str, example: str = "") -> None:
        """Record an error at a line and column. If many cells have it, only the first `example` cell is kept."""
        self.messages.setdefault((position, message), example)
        if len(self.messages) > MAX_SHOWN:
            raise self.error()

    def add(self, place: KeyPath, message: str, *, key: bool = False, example: str = "") -> None:
        """Record an error at a value, or at its key."""
        self.add_at(self.positions.find(place, key=key), message, example)

    def reject(self, place: KeyPath, message: str, *, key: bool = False) -> None:
        """Record an error, and mark that part of the file as unreadable."""
        self.unreadable.add(place)
        self.add(place, message, key=key)

    def fail(self, position: Position, message: str) -> NoReturn:
        """Record an error after which reading cannot continue, and raise all errors."""
        self.add_at(position, message)
        raise self.error()

    def has_unreadable(self, *place: str | int) -> bool:
        """Return whether this part of the file, or anything under it, could not be read."""
        return any(unreadable[: len(place)] == place for unreadable in self.unreadable)

    def error(self) -> MatrixError:
        """Build one exception that lists the errors in the order of the file."""
        lines = []
        for ((line, column), message), example in sorted(self.messages.items())[:MAX_SHOWN]:
            text = f"{self.file}:{line}:{column}: {message}"
            if example:
                text += f" (First in cell {example}.)"
            lines.append(_escape_and_shorten(text))
        if len(self.messages) > MAX_SHOWN:
            lines.append("… and more.")
        return MatrixError("\n".join(lines))

    def raise_if_any(self) -> None:
        """Raise a MatrixError if any error was recorded."""
        if self.messages:
            raise self.error()


def _escape_and_shorten(text: str) -> str:
    """Make a message one printable line. It may quote long text, line breaks or terminal codes from the file."""
    if len(text) > 1000:
        text = f"{text[:600]}…{text[-300:]}"
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
