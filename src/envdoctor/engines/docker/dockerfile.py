"""Render Dockerfile text from the templates in dockerfiles/, and parse it."""

import json
import re
import shlex
from collections.abc import Collection
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from envdoctor.engines.common import ACTIVATE
from envdoctor.matrix.recipe import SYSTEM_PYTHON, EnvironmentSpec
from envdoctor.settings import shipped

CONDA = "/opt/conda"
SOURCES = "/opt/sources"
PACKAGES = "/opt/packages"


def render(template: str, **names: object) -> str:
    """Render a template from dockerfiles/."""
    return _templates().get_template(template).render(conda=CONDA, sources=SOURCES, packages=PACKAGES, **names).strip()


def render_pip_script(
    script: str, python: str | None = None, files: Collection[str] = (), *, then: str = "", activate: str = ACTIVATE
) -> str:
    """Return a script of uv commands, as it runs inside an image. `python` is the recipe's key."""
    system = python == SYSTEM_PYTHON
    return render("layers/pip.sh.j2", activate=activate, script=script, files=files, system=system, compile=then)


def hides_python_libraries(spec: EnvironmentSpec) -> bool:
    """Return whether wheels get the system's libraries, as a recipe that names its system wants.

    conda packages need the libraries of their prefix.
    """
    return bool(spec.base or spec.apt) and not spec.conda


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
