"""Package names, as pip and conda compare them."""

import re


def requirement_name(requirement: str) -> str:
    """The name that a pip requirement or a conda spec starts with."""
    return re.split(r"[^\w.-]", requirement.strip().lower(), maxsplit=1)[0]


def canonical_name(requirement: str) -> str:
    """That name as PEP 503 spells it. `packaging.utils` does the same, but its import would slow every run."""
    return re.sub(r"[-_.]+", "-", requirement_name(requirement))
