"""Render Dockerfile text from the templates in dockerfiles/, and parse it."""

import json
import re
import shlex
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

# Prepares a layer's files. It maps each name in the build context to a path on this machine.
Files = Callable[[], AbstractContextManager[Mapping[str, Path]]]


class Layer(Struct, frozen=True):
    """One part of a Dockerfile, which is built and cached as one image.

    `identity` is whatever else decides its content, besides its text. `command` supplies the settings for its RUN
    instructions, and explains their failures.
    """

    title: str
    text: str
    command: InstallCommand
    identity: object = None
    files: Files = lambda: nullcontext({})
    # Written by the user: it runs as the image's user, and COPY has Docker's own meaning.
    fragment: bool = False


def render(template: str, **names: object) -> str:
    """Render a template from dockerfiles/."""
    return _templates().get_template(template).render(conda=CONDA, sources=SOURCES, packages=PACKAGES, **names).strip()


def parse_instructions(text: str) -> list[tuple[str, str]]:
    """Return each instruction's keyword and arguments. Continued lines are joined as Docker joins them."""
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    joined = re.sub(r"\\[ \t]*(\n|\Z)", "", "\n".join(lines))
    instructions = []
    for line in joined.split("\n"):
        if line.strip():
            keyword, *arguments = line.split(None, 1)
            instructions.append((keyword.upper(), "".join(arguments).strip()))
    return instructions


def parse_exec_form(arguments: str) -> list[str] | None:
    """Return the words of arguments in JSON form, such as ["ls", "-l"], or None if they are in shell form."""
    try:
        words = json.loads(arguments)
    except ValueError:
        return None
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return words
    return None


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(shipped("dockerfiles")), undefined=StrictUndefined, trim_blocks=True
    )
    # As JSON, a recipe's text is one argument of one instruction, whatever it holds.
    templates.filters["json"] = json.dumps
    templates.filters["quote"] = shlex.quote
    templates.filters["bash"] = lambda script: json.dumps(["bash", "-eo", "pipefail", "-c", script.strip()])
    return templates
