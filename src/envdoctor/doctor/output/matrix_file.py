"""Write a matrix with the causes as axes, which guards against them from then on."""

import os
import re
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import msgspec
import yaml

from envdoctor.doctor.diagnosis import Diagnosis, describe_difference
from envdoctor.doctor.measuring import CHANGED_VALUE, NAME
from envdoctor.doctor.model import Side
from envdoctor.doctor.secrets import HIDDEN_OTHER, hide_values
from envdoctor.matrix.local_files import walk_files
from envdoctor.packages.pip.settings import name_index, read_indexes
from envdoctor.privacy.redaction import LONG_SECRET, MASK, clean_urls, redact
from envdoctor.privacy.variables import find_secrets, may_show, refer_to_variables
from envdoctor.search.causes.model import Cause
from envdoctor.starter.yaml_text import escape_template
from envdoctor.state import PYTHON, Difference, Key

_HEADER = "# Written by `envdoctor diagnose`. The first value of each axis is the good one.\n"
_PASSED = "# The variables under pass_env come from your shell, so that their values are not in this file.\n"
_MASKED = f"# Put in your own for {MASK}, which stands for a secret.\n"
_INDEXES = "# ${INDEX_…} is found among your pip and uv indexes. Elsewhere, set that variable to its address.\n"
_ABSENT = "none"

Keys = dict[str, Any]


def format_matrix(diagnosis: Diagnosis, folder: Path) -> str | None:
    """Return the matrix's text. It will be in `folder`, and uses the files of the current folder where they are.

    Return None if there is no cause, or if one is a difference between two secrets or is only on a disk.
    """
    recipe = diagnosis.recipe
    changes = [change for cause in diagnosis.conclusion.causes for change in cause.changes]
    if not changes or any(hide_values(change.difference, needed=True).bad == HIDDEN_OTHER for change in changes):
        return None
    names = ", ".join(change.difference.name for change in changes)
    matrix: Keys = {"name": "diagnosed", "title": f"Diagnosed: {names}"}
    if diagnosis.described:
        if not all(map(_fits_a_recipe, diagnosis.conclusion.causes)):
            return None
        matrix |= _describe_rebuilt(diagnosis, *diagnosis.described, folder)
    else:
        matrix |= _describe_good_image(diagnosis) or _describe_images(diagnosis)
    secrets = _list_command_secrets(recipe.run)
    command = _as_literal(refer_to_variables(recipe.run, secrets))
    if secrets:
        matrix["pass_env"] = list(dict.fromkeys([*matrix.get("pass_env", ()), *secrets]))
    if next(walk_files(Path.cwd()), None):
        matrix["files"] = {"project": {"path": _make_relative(".", folder), "publish": "needed"}}
        command = f"cd project\n{command}"
    matrix |= {"network": True, "timeout": f"{recipe.timeout:g}s", "run": command}
    if diagnosis.passes_needed > 1:
        matrix["repeat"] = diagnosis.passes_needed
    matrix["axes"], matrix["expect"] = matrix.pop("axes"), matrix.pop("expect")
    if recipe.measure:
        matrix["measure"] = msgspec.to_builtins(recipe.measure)
        matrix["measure"][NAME]["match"] = _as_literal(recipe.measure[NAME].match)
    # In a matrix, a changed value does not change the outcome.
    if any(cause.failure.signature == CHANGED_VALUE for cause in diagnosis.conclusion.causes):
        del matrix["expect"]
    text = yaml.dump(matrix, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    return _HEADER + _PASSED * ("pass_env:" in text) + _MASKED * (MASK in text) + _INDEXES * ("${INDEX_" in text) + text


class _Dumper(yaml.SafeDumper):
    """Writes a text of several lines as a block."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _fits_a_recipe(cause: Cause) -> bool:
    """Return whether versions and settings are enough to describe a cause."""
    kinds = {key.kind for key in (*cause.keys, *cause.needs)}
    is_build = any(change.difference.kind == "python" and " " in str(change.difference.bad) for change in cause.changes)
    return cause.breaks_good and not is_build and kinds <= {"python", "pip", "conda", "env", "machine"}


def _list_command_secrets(command: str) -> dict[str, str]:
    """Return the secrets in a command, each under the name that it has in this shell, if it has one."""
    own = {value: name for name, value in os.environ.items() if len(value) >= LONG_SECRET and redact(value) == MASK}
    names = {value: name for name, value in find_secrets(command).items()} | own
    return {name: value for value, name in names.items() if refer_to_variables(command, {name: value}) != command}


def _describe_good_image(diagnosis: Diagnosis) -> Keys | None:
    """Return the good image with an axis for each change, or None if a recipe cannot make one of them."""
    causes, good = diagnosis.conclusion.causes, diagnosis.good
    varied = [key for cause in causes for key in cause.keys]
    # Two axes cannot both set `dockerfile`.
    if any(cause.needs for cause in causes) or sum(key.kind == "file" for key in varied) > 1:
        return None
    axes = _write_axes(causes, lambda difference, _: _write_image_axis(difference, good, diagnosis.bad))
    keys: Keys = {"base": good.label.removeprefix("image:")}
    if any(key.kind == "pip" for key in varied):
        keys |= {"python": "system", "pip": ["--no-deps"]}
    shared = [Key("env", name) for name in good.added_env if Key("env", name) not in varied]
    return keys | _write_keys(good, shared, Path()) | axes if axes else None


def _write_axes(causes: list[Cause], write_axis: Callable[[Difference, Cause], Keys]) -> Keys:
    """Return an axis for each change, and what to expect of the bad values. Return {} if a change has no axis."""
    axes: Keys = {}
    expect = []
    outcomes = sorted({str(cause.failure.outcome) for cause in causes})
    for cause in causes:
        when = {}
        for change in cause.changes:
            axis = write_axis(change.difference, cause)
            if not axis:
                return {}
            name = _name_axis(change.difference, axes)
            axes[name], when[name] = axis, list(axis["values"])[1]
        expect.append({"when": when, "outcome": list(outcomes), "note": _describe(cause)})
    return {"axes": axes, "expect": expect}


def _write_image_axis(difference: Difference, good: Side, bad: Side) -> Keys:
    """Return an axis that makes one change to the good image, or {}. It cannot remove a file or a package."""
    kind, name = difference.kind, difference.name
    if kind == "file" and _is_plain(name) and all((value or "md5").startswith("md5") for value in _pair(difference)):
        copy = f"COPY --from={bad.label.removeprefix('image:')} {name} {name}"
        return {"title": name, "values": {"good": {}, "bad": {"dockerfile": copy}}} if difference.bad else {}
    is_from_index = difference.bad is not None and name in (bad.pip or {}) and name not in good.urls | bad.urls
    if (kind in ("env", "machine") or (kind == "pip" and is_from_index)) and _has_plain_values(difference):
        return {kind: name, "values": [_ABSENT if value is None else value for value in _pair(difference)]}
    return {}


def _describe_images(diagnosis: Diagnosis) -> Keys:
    """Return one axis with both images, for causes that cannot be axes."""
    values = {}
    causes = [key for cause in diagnosis.conclusion.causes for key in cause.keys]
    for end, side in (("good", diagnosis.good), ("bad", diagnosis.bad)):
        variables = [Key("env", name) for name in side.added_env]
        values[end] = {"base": side.label.removeprefix("image:")} | _write_keys(side, variables, Path(), causes)
    cause = diagnosis.conclusion.causes[0]
    note = "; ".join(_describe(cause) for cause in diagnosis.conclusion.causes)
    expect = [{"when": {"image": "bad"}, "outcome": str(cause.failure.outcome), "note": note}]
    return {"axes": {"image": {"values": values}}, "expect": expect}


def _describe_rebuilt(diagnosis: Diagnosis, good: Side, bad: Side, folder: Path) -> Keys:
    causes = diagnosis.conclusion.causes
    varied = {key for cause in causes for key in cause.keys}

    def write_axis(difference: Difference, cause: Cause) -> Keys:
        # A companion moves with the first axis that needs it, and is otherwise at its good version.
        companions = [key for key in cause.needs if key not in varied]
        varied.update(companions)
        return _write_axis(difference, companions, good, bad, folder)

    axes = _write_axes(causes, write_axis)
    shared = [key for key in good.state if key.kind in ("conda", "pip", "env", "machine") and key not in varied]
    keys: Keys = {} if PYTHON in varied else {"python": good.python}
    keys |= _write_keys(good, shared, folder)
    projects = [_make_relative(path, folder) for path in (good.editable | bad.editable).values()]
    if good.pip or bad.pip or projects:
        configured = read_indexes()
        own = {url for url in (*good.indexes.values(), *bad.indexes.values()) if configured.only(url).default}
        # The address of an index that only the user's settings name is private.
        indexes = {url if redact(url) == url else f"${{{name_index(url)}}}" for url in own}
        indexes -= {f"${{{name_index(configured.default or '')}}}"}  # a matrix has that one anyway
        options = [f"--index {url}" for url in sorted(indexes)]
        keys["pip"] = ["--no-deps", *options, *keys.get("pip", []), *projects]
    return keys | axes


def _write_axis(difference: Difference, companions: list[Key], good: Side, bad: Side, folder: Path) -> Keys:
    """Return an axis with the good value and then the bad one."""
    values = [_ABSENT if value is None else value for value in _pair(difference)]
    if difference.kind == "python":
        values = [str(good.python), str(bad.python)]
    extras = [_write_keys(side, companions, folder) for side in (good, bad)]
    axis: Keys = {} if difference.kind == "python" else {difference.kind: difference.name}
    if not _has_plain_values(difference) or difference.name in good.urls | bad.urls:
        # The values cannot be written as they are, so each side gets a name.
        axis, values = {}, ["good", "bad"]
        extras = [_write_keys(side, [difference.key, *companions], folder, [difference.key]) for side in (good, bad)]
    return axis | {"values": dict(zip(values, extras, strict=True)) if any(extras) else values}


def _write_keys(side: Side, keys: list[Key], folder: Path, causes: Container[Key] = ()) -> Keys:
    """Return the recipe keys that give these things the values that a side has."""
    recipe: Keys = {}
    for kind, name in keys:
        value = side.python if kind == "python" else (getattr(side, kind) or {}).get(name)
        if value is None:
            continue
        if kind == "python":
            recipe[kind] = value
        elif kind == "env" and not may_show(name, value, needed=Key(kind, name) in causes):
            recipe.setdefault("pass_env", []).append(name)
        elif kind in ("env", "machine"):
            recipe.setdefault(kind, {})[name] = _as_literal(value)
        elif kind == "pip" and name in side.urls:
            url = side.urls[name]
            pin = escape_template(clean_urls(f"{name} @ {url}"))
            recipe.setdefault(kind, []).append(_make_relative(url, folder) if url.startswith("/") else pin)
        else:
            recipe.setdefault(kind, []).append(f"{name}=={value}")
    return recipe


def _pair(difference: Difference) -> tuple[str | None, str | None]:
    return difference.good, difference.bad


def _has_plain_values(difference: Difference) -> bool:
    """Return whether both values can be written as an axis's values."""
    shown = hide_values(difference, needed=True)
    return all(value is None or (_is_plain(value) and value != _ABSENT) for value in _pair(shown))


def _is_plain(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.+/-]+", redact(text)))


def _name_axis(difference: Difference, taken: Keys) -> str:
    if difference.kind == "file":
        return "file"
    is_reserved = difference.name in ("python", "base", "as_of") and difference.kind != "python"
    return f"{difference.kind}-{difference.name}" if is_reserved or difference.name in taken else difference.name


def _describe(cause: Cause) -> str:
    return " together with ".join(describe_difference(change.difference, is_cause=True) for change in cause.changes)


def _make_relative(path: str, folder: Path) -> str:
    relative = os.path.relpath(Path(path).absolute(), folder.resolve())
    return escape_template(relative if relative.startswith(".") else f"./{relative}")


def _as_literal(text: str) -> str:
    """Remove secrets from a text, and keep it from being read as a template."""
    return escape_template(redact(text))
