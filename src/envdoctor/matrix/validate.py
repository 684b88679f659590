"""Check a tree against the models, and set each bad part aside so that the rest can still be checked."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from envdoctor.errors import nearest, suggest
from envdoctor.matrix import schema
from envdoctor.matrix.problems import Place, Problems
from envdoctor.matrix.yaml_tree import plain

_MOST_PASSES = 6
_KEYS_FROM_OTHER_TOOLS = {"matrix": "axes", "image": "base", "command": "run", "script": "run", "environment": "env"}


def validate(problems: Problems) -> tuple[schema.MatrixEntry, set[Place]]:
    """The sound part of the file, and the places that were set aside."""
    data = plain(problems.root)
    if not isinstance(data, dict):
        what = "empty" if data is None else "not a mapping"
        problems.add((), f'this file is {what}. A matrix needs at least a line such as "run: python repro.py".')
        raise problems.error()
    data = {key: value for key, value in data.items() if not key.startswith("x-")}
    set_aside: set[Place] = set()
    for _ in range(_MOST_PASSES):
        try:
            return schema.MatrixEntry.model_validate(data), set_aside
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # A part that is missing only because it was misspelt, or set aside, is no second mistake.
        misspelt = {
            (*error["loc"][:-1], _meant(error["loc"])) for error in errors if error["type"] == "extra_forbidden"
        }
        errors = [error for error in errors if not (error["type"] == "missing" and error["loc"] in misspelt)]
        for error in errors:
            place = error["loc"]
            if not any(earlier[: len(place)] == place for earlier in set_aside):
                problems.add(place, _message(error), key=error["type"] == "extra_forbidden")
        for error in errors:
            set_aside.add(error["loc"])
            _set_aside(data, error)
    raise problems.error()


def _model_at(place: Place) -> tuple[type[schema.Entry], str]:
    """The model that holds the key at `place`, and how to say where that is."""
    match place[:-1]:
        case ("axes", axis):
            return schema.AxisEntry, f' in axis "{axis}"'
        case ("axes", axis, "values", value):
            return schema.ValueEntry, f' in value "{value}" of axis "{axis}"'
        case (*_, "files" | "sources" as key, name):
            return schema.FileEntry, f' in {key} entry "{name}"'
        case (*_, "discover"):
            return schema.DiscoverEntry, " in discover"
        case (*_, "probe"):
            return schema.ProbeEntry, " in probe"
        case ("expect", _):
            return schema.ExpectEntry, " in expect"
    return schema.MatrixEntry, ""


def _meant(place: Place) -> str | None:
    fields = _model_at(place)[0].model_fields
    borrowed = _KEYS_FROM_OTHER_TOOLS.get(str(place[-1]))
    return borrowed if borrowed in fields else nearest(str(place[-1]), fields)


def _message(error: ErrorDetails) -> str:
    place = error["loc"]
    name = next((part for part in reversed(place) if isinstance(part, str)), "")
    model, where = _model_at(place)
    match error["type"]:
        case "extra_forbidden":
            return f'unknown key "{name}"{where}. {_advice(place, model)}'
        case "missing":
            return f'"{name}" is missing{where}. Add it.'
        case "value_error":
            return f"{name}: {error['ctx']['error']}"
        case "dict_type" | "model_type":
            return f'"{name}" takes a mapping here. Write "key: value" lines, with a space after each colon.'
    return f"{name}: {error['msg']}."


def _advice(place: Place, model: type[schema.Entry]) -> str:
    name = str(place[-1])
    if "\xa0" in name:
        return "It holds no-break spaces, as text pasted from a page does; retype them."
    if model is schema.MatrixEntry and name in schema.AxisEntry.model_fields:
        return "It belongs under an axis; check its indent."
    if model is not schema.MatrixEntry and name in schema.MatrixEntry.model_fields:
        return "It belongs at the top level; check its indent."
    if name in ("include", "exclude") or (model is schema.AxisEntry and not _meant(place)):
        return f'Values go under "values". {suggest(name, model.model_fields)}'
    return suggest(_meant(place) or name, model.model_fields)


def _set_aside(data: dict[str, Any], error: ErrorDetails) -> None:
    place = error["loc"][:-1] if error["type"] == "missing" else error["loc"]
    parent: Any = None
    key: Any = None
    item: Any = data
    for part in place:
        if isinstance(item, list) and isinstance(part, int):
            present = [index for index, entry in enumerate(item) if entry is not None]
            if part < len(present):
                parent, key, item = item, present[part], item[present[part]]
        elif isinstance(item, dict) and part in item:
            parent, key, item = item, part, item[part]
    if parent is None:
        return
    if error["type"] != "extra_forbidden" or isinstance(parent, list):
        parent[key] = None
        return
    del parent[key]
    if meant := _meant(place):
        parent.setdefault(meant, item)
