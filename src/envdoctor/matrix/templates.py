"""Recipe strings as sandboxed Jinja templates."""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.errors import suggest
from envdoctor.settings import shipped

if TYPE_CHECKING:
    from jinja2 import Environment

EVERY_NAME = "cell"


class Template:
    def __init__(self, text: str, fragments: Path | None = None) -> None:
        """With `fragments` it is a Dockerfile: it has Jinja's statements, and may include files from there."""
        self.text = text
        self._fragments = fragments
        self._is_literal = not ("{{" in text or (fragments and "{" in text))

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that the result may depend on."""
        if self._is_literal:
            return frozenset()
        from jinja2 import TemplateError, meta

        try:
            parsed = _environment(self._fragments).parse(self.text)
            included = {EVERY_NAME} if list(meta.find_referenced_templates(parsed)) else set()
            return frozenset(meta.find_undeclared_variables(parsed) | included)
        except (TemplateError, RecursionError):
            return frozenset()  # render() reports it

    def render(self, names: Mapping[str, str]) -> str:
        if self._is_literal:
            return self.text
        import jinja2

        try:
            return _compiled(self.text, self._fragments)({**names, EVERY_NAME: names})
        except jinja2.UndefinedError as error:
            raise ValueError(_undefined(str(error), names)) from None
        except jinja2.TemplateNotFound as error:
            known = _environment(self._fragments).list_templates(extensions=["j2"])
            raise ValueError(f'no fragment "{error.name}". {suggest(str(error.name), known)}') from None
        except jinja2.TemplateSyntaxError as error:
            raise ValueError(f'bad template: {error.message}. For literal braces write {{{{ "{{{{" }}}}.') from None
        except Exception as error:  # a template is a small program, and can fail as any does
            raise ValueError(f"this template failed: {error}.") from None


def _undefined(message: str, names: Mapping[str, str]) -> str:
    name = [*re.findall(r"'([^']*)'", message), ""][-2] if "'" in message else message
    if name == "matrix":
        return 'undefined name "matrix". Write {{ x }} where GitHub Actions has ${{ matrix.x }}.'
    if odd := [known for known in names if not known.isidentifier() and known.startswith(name)]:
        return f'undefined name "{name}". Write cell["{odd[0]}"] for that axis.'
    return f'undefined name "{name}" in a template. {suggest(name, names)}'


@cache
def _compiled(text: str, fragments: Path | None) -> Callable[[Mapping[str, object]], str]:
    return _environment(fragments).from_string(text).render


@cache
def _environment(fragments: Path | None) -> "Environment":
    from jinja2 import FileSystemLoader, StrictUndefined
    from jinja2.ext import Extension
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class KeepShellLengths(Extension):
        def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
            return source.replace("${#", '${{ "{#" }}')

    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    environment.filters["quote"] = lambda value: shlex.quote(str(value))
    if fragments:
        environment.loader = FileSystemLoader([fragments, shipped("dockerfiles")], encoding="utf-8-sig")
        environment.add_extension(KeepShellLengths)
    else:
        # No recipe string holds a NUL, so statements and comments can never start.
        environment.block_start_string, environment.comment_start_string = "\0%", "\0#"
        environment.globals.clear()
    return environment
