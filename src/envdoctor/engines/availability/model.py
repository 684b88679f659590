"""The result of one check."""

from typing import Literal

from msgspec import Struct


class Status(Struct, frozen=True):
    """Whether one part works. Each of the `warnings` gives the cause and the remedy of a lesser trouble."""

    name: str
    state: Literal["works", "unavailable", "unknown"]
    detail: str
    warnings: tuple[str, ...] = ()
