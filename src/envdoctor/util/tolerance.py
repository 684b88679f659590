"""How far two measured numbers may be apart and still count as the same."""

import math
from contextlib import suppress
from typing import Literal

from msgspec import Struct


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
