"""Render templates with sandboxed Jinja, configured so that shell syntax is not mistaken for template syntax."""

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


def find_names(text: str, fragments: Path | None) -> frozenset[str]:
    """Return the names that a template uses. The result has `cell` if the template may use any name."""
    try:
        parsed = _get_environment(fragments).parse(text)
        used = [node.name for node in parsed.find_all(nodes.Name)]
        includes = list(meta.find_referenced_templates(parsed))
    except Exception:
        return frozenset()  # render() reports it
    names = set(used)
    # If `cell` is only used as cell["literal"], those keys are all that the template needs from it.
    keys = []
    for lookup in parsed.find_all(nodes.Getitem):
        match lookup.node, lookup.arg:
            case nodes.Name(name=name), nodes.Const(value=str(key)) if name == CELL_VARIABLE:
                keys.append(key)
    if len(keys) == used.count(CELL_VARIABLE):
        names.discard(CELL_VARIABLE)
        names.update(keys)
    if includes:
        names.add(CELL_VARIABLE)
    return frozenset(names)


def render(text: str, fragments: Path | None, names: Mapping[str, str]) -> str:
    """Render a template. Raise TemplateError if it is wrong in every cell, and ValueError for other failures."""
    try:
        rendered = _compile(text, fragments).render({CELL_VARIABLE: names, **names})
        rendered.encode()  # fails on a lone surrogate
    except jinja2.UndefinedError as error:
        raise _explain_undefined(str(error), text, names) from None
    except jinja2.TemplateNotFound as error:
        known = [path.name for folder in (fragments, shipped("dockerfiles")) if folder for path in folder.glob("*.j2")]
        kind = TemplateError if str(error.name) in text else ValueError  # a computed name may be right in another cell
        raise kind(f'no fragment "{error.name}". {suggest(str(error.name), known)}') from None
    except jinja2.TemplateSyntaxError as error:
        where = f' "{error.name}", line {error.lineno}' if error.name else ""
        reason = str(error.message).rstrip(".")
        raise TemplateError(f'bad template{where}: {reason}. For literal braces write {{{{ "{{{{" }}}}.') from None
    except Exception as error:  # an expression can raise any exception
        raise ValueError(f"this template failed: {str(error).rstrip('.') or type(error).__name__}.") from None
    if "\0" in rendered:
        raise ValueError("this template makes a NUL character, which a command cannot contain.")
    return rendered


def _explain_undefined(message: str, text: str, names: Mapping[str, str]) -> ValueError:
    """Turn Jinja's message about an undefined name into an error with advice."""
    missing = re.fullmatch(r"'(.*)' is undefined|'dict object' has no attribute '(.*)'", message)
    if not missing:
        return ValueError(f"this template failed: {message}.")
    name = missing[1] or missing[2]
    cell_lookups = (f"{CELL_VARIABLE}.{name}", f"{CELL_VARIABLE}[{name!r}]", f'{CELL_VARIABLE}["{name}"]')
    if not missing[1] and not any(lookup in text for lookup in cell_lookups):
        return ValueError(f'this template looks up "{name}", which is not in the mapping.')
    if name == "matrix":
        return UndefinedNameError('undefined name "matrix". Write {{ x }} where GitHub Actions has ${{ matrix.x }}.')
    for known in names:
        if not known.isidentifier() and re.split(r"\W", known)[0] == name:
            return UndefinedNameError(f'undefined name "{name}". Write cell["{known}"] for that axis.')
    return UndefinedNameError(f'undefined name "{name}" in a template. {suggest(name, names)}')


class _KeepShellLengths(Extension):
    """Escapes the shell's `${#x}`, which would otherwise start a Jinja comment."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        """Escape each `${#` outside raw blocks."""
        return _RAW_OR_SHELL_LENGTH.sub(lambda found: found[1] or '${{ "{#" }}', source)


@cache
def _compile(text: str, fragments: Path | None) -> jinja2.Template:
    template = _get_environment(fragments).from_string(text)
    template.globals = dict(template.globals)  # Jinja's ChainMap is slow to copy for each cell
    return template


@cache
def _get_environment(fragments: Path | None) -> jinja2.Environment:
    """Return the Jinja environment for Dockerfiles (with `fragments`) or for other recipe strings."""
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
