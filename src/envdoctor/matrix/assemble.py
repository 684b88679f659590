"""A cell's recipe: the shared keys with its values' keys laid over them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from envdoctor.disk import key_of
from envdoctor.matrix.axes import overlay_for
from envdoctor.matrix.model import KEY_AXES, Cell, Matrix, Overlay, Values, cell_id
from envdoctor.matrix.problems import Problems
from envdoctor.matrix.recipe import DEFAULT_PYTHON, EnvironmentSpec, Recipe
from envdoctor.matrix.recipe_keys import LISTS, MAPPINGS, Item, items_of
from envdoctor.matrix.references import References
from envdoctor.matrix.requirements import joined, name_of
from envdoctor.matrix.selectors import known_values
from envdoctor.matrix.templates import EVERY_NAME

_MOST_REMEMBERED = 4096


@dataclass
class _Key:
    """One recipe key's items. Its value depends on few axes, so it is worked out once for each mix of those."""

    name: str
    shared: list[Item]
    by_value: dict[str, dict[str, list[Item]]]
    depends_on: tuple[str, ...] = ()
    remembered: dict[tuple[str | None, ...], Any] = field(default_factory=dict)

    def all_items(self) -> Iterator[Item]:
        yield from self.shared
        for values in self.by_value.values():
            for items in values.values():
                yield from items

    def items_for(self, values: Values) -> Iterator[tuple[str | None, Item]]:
        for item in self.shared:
            yield None, item
        for axis, items in self.by_value.items():
            for item in items.get(values.get(axis, "\0"), ()):
                yield axis, item


class Assembler:
    """Makes cells, and adds what is wrong with them to `problems`."""

    def __init__(self, matrix: Matrix, problems: Problems, *, require_run: bool = True) -> None:
        self._matrix = matrix
        self._problems = problems
        self._require_run = require_run
        self._references = References(matrix.path.parent)
        self._overlays = _overlays(matrix)
        self._vars = self._key("vars", set())
        through_vars = set(self._vars.depends_on)
        self._environment_keys = self._keys_in_use(EnvironmentSpec.__struct_fields__, through_vars)
        self._other_keys = self._keys_in_use(Recipe.__struct_fields__, through_vars)

    def cell(self, identifier: str, values: Values) -> Cell:
        keys = self._values_of(self._environment_keys, values)
        if keys.get("pip") and not keys.get("python") and "python" not in map(name_of, keys.get("conda", ())):
            keys["python"] = DEFAULT_PYTHON
        environment = EnvironmentSpec(**keys)
        keys = self._values_of(self._other_keys, values)
        if not keys.setdefault("run", "").strip() and self._require_run and not self._has_run(values):
            self._problems.add(
                (), 'there is no "run". Add the repro, such as "run: python repro.py".', example=identifier
            )
        return Cell(identifier, values, Recipe(environment=environment, **keys), key_of(environment))

    def _has_run(self, values: Values) -> bool:
        """A `run` that failed to render has been complained of already."""
        keys = [key for key in self._other_keys if key.name == "run"]
        return any(item.parts[""].text.strip() for key in keys for _, item in key.items_for(values))

    def _keys_in_use(self, names: tuple[str, ...], through_vars: set[str]) -> list[_Key]:
        keys = (self._key(name, through_vars) for name in names)
        return [key for key in keys if key.shared or key.by_value]

    def _key(self, name: str, through_vars: set[str]) -> _Key:
        by_value = {
            axis: {value: list(items_of(name, overlay, self._references)) for value, overlay in overlays.items()}
            for axis, overlays in self._overlays.items()
            if any(name in overlay.keys for overlay in overlays.values())
        }
        key = _Key(name, list(items_of(name, self._matrix.shared, self._references)), by_value)
        mentioned = {mention for item in key.all_items() for mention in item.names}
        axes = self._overlays.keys()
        relevant = axes if EVERY_NAME in mentioned else by_value.keys() | (mentioned & axes)
        key.depends_on = tuple({*relevant, *(through_vars if mentioned else ())})
        return key

    def _values_of(self, keys: list[_Key], values: Values) -> dict[str, Any]:
        return {key.name: value for key in keys if (value := self._value(key, values)) is not None}

    def _value(self, key: _Key, values: Values) -> Any:
        mix = tuple(map(values.get, key.depends_on))
        if mix in key.remembered:
            return key.remembered[mix]
        value = self._combine(key, values)
        if len(key.remembered) < _MOST_REMEMBERED:
            key.remembered[mix] = value
        return value

    def _combine(self, key: _Key, values: Values) -> Any:
        names = dict(values) if key is self._vars else self._value(self._vars, values) | values
        listed = []
        settled: dict[str | None, tuple[str | None, Any]] = {}
        for axis, item in key.items_for(values):
            try:
                name, value = item.evaluate(names)
            except ValueError as error:
                self._problems.add(item.place, str(error), example=cell_id(values) if item.names else "")
                if key is self._vars:
                    settled[str(item.place[-1])] = axis, ""
                continue
            if key.name in LISTS:
                listed.append(value)
                continue
            if name in settled and settled[name][1] != value:
                self._check_replacement(item, name, settled[name][0], axis, values)
            settled[name] = axis, value
            if key is self._vars and name not in values:
                names[str(name)] = value
        if key.name in LISTS:
            return joined(listed) if key.name == "pip" else tuple(filter(None, listed))
        if key.name in MAPPINGS:
            return {name: value for name, (_, value) in settled.items()}
        return settled[None][1] if settled else None

    def _check_replacement(
        self, item: Item, name: str | None, first: str | None, second: str | None, values: Values
    ) -> None:
        what = f"{item.key}.{name}" if name else item.key
        if first == second:
            self._problems.add(
                item.place, f'two files would both be "{name}". Name them: "{item.key}: {{a: …, b: …}}".'
            )
        elif first and second in self._matrix.axes:
            message = (
                f'axes "{first}" and "{second}" give "{what}" different values. Set it in one, or exclude the cell.'
            )
            self._problems.add(item.place, message, example=cell_id(values))


def _overlays(matrix: Matrix) -> dict[str, dict[str, Overlay]]:
    """For every name that a cell may have, what each of its values adds."""
    overlays: dict[str, dict[str, Overlay]] = {}
    for name, values in known_values(matrix).items():
        if name in matrix.axes:
            overlays[name] = {value: overlay_for(matrix.axes[name], value) for value in values}
        else:
            overlays[name] = {
                entry[name]: Overlay({name: entry[name]} if name in KEY_AXES else {}, ("include", index))
                for index, entry in enumerate(matrix.include)
                if name in entry
            }
    return overlays
