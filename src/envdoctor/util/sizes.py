"""Read and write sizes in bytes, with units that are powers of 1024."""

import re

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
