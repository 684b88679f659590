"""An environment's Dockerfile, a layer at a time, from the templates in dockerfiles/."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from msgspec import Struct

from envdoctor.packages.command import InstallCommand
from envdoctor.settings import shipped

CONDA = "/opt/conda"
SOURCES = "/opt/sources"
PACKAGES = "/opt/packages"

# Lays out a layer's files: by their names in the build context, where they are on this machine.
Files = Callable[[], AbstractContextManager[Mapping[str, Path]]]


class Layer(Struct, frozen=True):
    """`identity` is whatever decides its content beyond its text. `command` tunes and explains its RUNs."""

    title: str
    text: str
    command: InstallCommand
    identity: object = None
    files: Files = lambda: nullcontext({})
    # Written by the user: it runs as the image's user, and COPY has Docker's own meaning.
    fragment: bool = False


def render(template: str, **names: object) -> str:
    return _templates().get_template(template).render(conda=CONDA, sources=SOURCES, packages=PACKAGES, **names).strip()


def instructions(text: str) -> list[tuple[str, str]]:
    """Each keyword and its arguments, with continued lines joined as Docker joins them."""
    lines = "\n".join(line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#"))
    parts = (line.split(None, 1) for line in re.sub(r"\\[ \t]*(\n|\Z)", "", lines).split("\n") if line.strip())
    return [(keyword.upper(), "".join(arguments).strip()) for keyword, *arguments in parts]


def exec_form(arguments: str) -> list[str] | None:
    try:
        words = json.loads(arguments)
    except ValueError:
        return None
    return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(shipped("dockerfiles")), undefined=StrictUndefined, trim_blocks=True
    )
    # As JSON, a recipe's text is one argument of one instruction, whatever it holds.
    templates.filters["json"] = json.dumps
    templates.filters["bash"] = lambda script: json.dumps(["bash", "-eo", "pipefail", "-c", script.strip()])
    return templates
