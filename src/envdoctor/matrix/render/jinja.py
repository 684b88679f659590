"""Sandboxed Jinja, set up so that it leaves shell text alone."""

import re
import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jinja2
from jinja2 import meta, nodes
from jinja2.ext import Extension
from jinja2.sandbox import ImmutableSandboxedEnvironment

from envdoctor.errors import suggest
from envdoctor.matrix.errors import TemplateError, UndefinedNameError
from envdoctor.matrix.model import CELL_VARIABLE
from envdoctor.settings import shipped

_RAW_OR_SHELL_LENGTH = re.compile(r"(\{%[-+]?\s*raw\b.*?(?:\bendraw\b|\Z))|\$\{#", re.DOTALL)


def names_in(text: str, fragments: Path | None) -> frozenset[str]:
    try:
        parsed = _environment(fragments).parse(text)
        names = {name.name for name in parsed.find_all(nodes.Name)}
        includes = list(meta.find_referenced_templates(parsed))
    except Exception:
        return frozenset()  # render() reports it
    keys = [
        lookup.arg.value
        for lookup in parsed.find_all(nodes.Getitem)
        if _is_cell(lookup.node) and isinstance(lookup.arg, nodes.Const) and isinstance(lookup.arg.value, str)
    ]
    if len(keys) == sum(map(_is_cell, parsed.find_all(nodes.Name))):
        names = names - {CELL_VARIABLE} | set(keys)
    return frozenset(names | {CELL_VARIABLE} if includes else names)


def _is_cell(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Name) and node.name == CELL_VARIABLE


def render(text: str, fragments: Path | None, names: Mapping[str, str]) -> str:
    try:
        rendered = _compiled(text, fragments).render({CELL_VARIABLE: names, **names})
        rendered.encode()
    except jinja2.UndefinedError as error:
        raise _undefined(str(error), text, names) from None
    except jinja2.TemplateNotFound as error:
        known = [path.name for folder in (fragments, shipped("dockerfiles")) if folder for path in folder.glob("*.j2")]
        kind = TemplateError if str(error.name) in text else ValueError  # a computed name may be right in another cell
        raise kind(f'no fragment "{error.name}". {suggest(str(error.name), known)}') from None
    except jinja2.TemplateSyntaxError as error:
        where = f' "{error.name}", line {error.lineno}' if error.name else ""
        reason = str(error.message).rstrip(".")
        raise TemplateError(f'bad template{where}: {reason}. For literal braces write {{{{ "{{{{" }}}}.') from None
    except Exception as error:  # a template is a small program, and can fail as any does
        raise ValueError(f"this template failed: {str(error).rstrip('.') or type(error).__name__}.") from None
    if "\0" in rendered:
        raise ValueError("this template makes a NUL character, which no command can hold.")
    return rendered


def _undefined(message: str, text: str, names: Mapping[str, str]) -> ValueError:
    missing = re.fullmatch(r"'(.*)' is undefined|'dict object' has no attribute '(.*)'", message)
    if not missing:
        return ValueError(f"this template failed: {message}.")
    name = missing[1] or missing[2]
    if not missing[1] and not any(
        f"{CELL_VARIABLE}{lookup}" in text for lookup in (f".{name}", f"[{name!r}]", f'["{name}"]')
    ):
        return ValueError(f'this template looks up "{name}", which its mapping lacks.')
    if name == "matrix":
        return UndefinedNameError('undefined name "matrix". Write {{ x }} where GitHub Actions has ${{ matrix.x }}.')
    if odd := [known for known in names if not known.isidentifier() and re.split(r"\W", known)[0] == name]:
        return UndefinedNameError(f'undefined name "{name}". Write cell["{odd[0]}"] for that axis.')
    return UndefinedNameError(f'undefined name "{name}" in a template. {suggest(name, names)}')


class _KeepShellLengths(Extension):
    """`${#x}` would start a Jinja comment."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return _RAW_OR_SHELL_LENGTH.sub(lambda found: found[1] or '${{ "{#" }}', source)


@cache
def _compiled(text: str, fragments: Path | None) -> jinja2.Template:
    template = _environment(fragments).from_string(text)
    template.globals = dict(template.globals)  # a ChainMap, which each cell would pay to flatten
    return template


@cache
def _environment(fragments: Path | None) -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    environment.filters["quote"] = lambda value: shlex.quote(str(value))
    if fragments:
        environment.loader = jinja2.FileSystemLoader([fragments, shipped("dockerfiles")], encoding="utf-8-sig")
        environment.add_extension(_KeepShellLengths)
    else:
        # No recipe string holds a NUL, so statements and comments can never start.
        environment.block_start_string, environment.comment_start_string = "\0%", "\0#"
        environment.globals.clear()
    return environment
