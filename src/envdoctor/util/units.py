"""Read and write amounts: sizes with units that are powers of 1024, and tolerances."""

import math
import re
from contextlib import suppress
from typing import Literal

from msgspec import Struct

UNLIMITED = "unlimited"
_UNITS = {"T": 1 << 40, "G": 1 << 30, "M": 1 << 20, "K": 1 << 10}


def parse_size(text: str) -> int | None:
    """Return the bytes in a size such as `512M` or `1.5 GiB`, or None if the text is not a size."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)(?:i?B?)", text, re.IGNORECASE | re.ASCII)
    if not match:
        return None
    return int(float(match[1]) * _UNITS.get(match[2].upper(), 1))


def format_size(amount: int) -> str:
    """Return a number of bytes in the largest unit that divides it, such as `64M`."""
    for unit, factor in _UNITS.items():
        if amount >= factor and amount % factor == 0:
            return f"{amount // factor}{unit}"
    return f"{amount}B"


class Tolerance(Struct, frozen=True):
    """`5x` is the factor 5, `2%` is the relative amount 0.02, and `1e-9` is that absolute amount."""

    kind: Literal["factor", "relative", "absolute"]
    amount: float


def parse_tolerance(text: str) -> Tolerance:
    """Parse a tolerance such as `5x`, `2%` or `1e-9`."""
    unit = text[-1:] if text.endswith(("x", "X", "×", "%")) else ""
    number = math.nan
    with suppress(ValueError):
        number = float(text.removesuffix(unit))
    if 0 <= number < math.inf:
        if unit == "%":
            return Tolerance("relative", number / 100)
        if not unit:
            return Tolerance("absolute", number)
        if number >= 1:
            return Tolerance("factor", number)
    raise ValueError(
        f'expected a factor of 1 or more, a percentage or an amount, such as 5x, 2% or 1e-9, got "{text}".'
    )
