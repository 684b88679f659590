"""Package names, as pip and conda compare them."""

import re


def requirement_name(requirement: str) -> str:
    """Return the name that a pip requirement or a conda spec starts with, in lower case."""
    return re.split(r"[^\w.-]", requirement.strip().lower(), maxsplit=1)[0]


def canonical_name(requirement: str) -> str:
    """Return a requirement's name, normalized as in PEP 503.

    `packaging.utils` does the same, but importing it would slow every run.
    """
    return re.sub(r"[-_.]+", "-", requirement_name(requirement))
