"""Where not everything fits, keep what differs."""

import os
import re
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from envdoctor.util.grouping import group_by
from envdoctor.util.text import shorten_commits

T = TypeVar("T")


def take_turns(items: Iterable[T], kind: Callable[[T], Hashable]) -> list[T]:
    """Return the first item of each kind, then the second of each, and so on, so that a cut list has every kind."""
    turns = [pair for group in group_by(items, kind).values() for pair in enumerate(group)]
    return [item for _, item in sorted(turns, key=lambda pair: pair[0])]


def shorten_apart(texts: Iterable[str], limit: int) -> dict[str, str]:
    """Return a label for each text, of about `limit` characters. Texts that differ get labels that differ."""
    whole = {text: shorten_commits(text) for text in texts}
    long = [text for text in whole.values() if len(text) > limit]
    shared = len(os.path.commonprefix(long))  # noqa: RUF071 - these are not paths
    # Keep the start, or else the end, or else the place where they begin to differ.
    for start in (0, 1 - limit, max(shared - 2, 0)):
        labels = {text: _cut(each, start, limit) for text, each in whole.items()}
        if len(set(labels.values())) == len(labels):
            return labels
    return whole


def _cut(text: str, start: int, limit: int) -> str:
    if len(text) <= limit:
        return text
    # The end of "2.0.dev20260101" reads better without the "v".
    rest = re.sub(r"^[a-z]+[-_.]?(?=\d)", "", text[start:]) if start < 0 else text[start:]
    return ("…" if start else "") + (rest if len(rest) < limit else f"{rest[: limit - 1]}…")
