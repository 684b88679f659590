"""A cell's recipe: the shared keys with its values' keys laid over them."""

from typing import Any

from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.model import Cell, Matrix, Values, cell_id
from envdoctor.matrix.recipe import DEFAULT_PYTHON, EnvironmentSpec, Recipe
from envdoctor.matrix.render.items import LISTS, MAPPINGS, MAX_REMEMBERED, UNKNOWN, Item
from envdoctor.matrix.render.overlays import RecipeKey, RecipeKeys
from envdoctor.matrix.render.requirements import merge_requirements
from envdoctor.util.fs import content_hash
from envdoctor.util.package_names import canonical_name

NO_RUN = 'there is no "run". Add the repro, such as "run: python repro.py".'


class CellBuilder:
    """Makes cells, and adds what is wrong with them to `problems`."""

    def __init__(self, matrix: Matrix, problems: ErrorCollector, *, require_run: bool = True) -> None:
        self._axes = matrix.axes
        self._problems = problems
        self._require_run = require_run
        self._layers = RecipeKeys(matrix)
        self._environment_keys = self._layers.keys_in_use(EnvironmentSpec.__struct_fields__)
        self._other_keys = self._layers.keys_in_use(Recipe.__struct_fields__)
        self._run = next((key for key in self._other_keys if key.name == "run"), None)
        # These are passed over, so that a mistake is told once. A file entry with an unread part is told already.
        damaged = {place[:-1] for place in problems.unread}
        self._failed = {item for item in self._items() if item.place in damaged} if damaged else set()
        self._undiscovered = {
            (axis.name, name) for axis in matrix.axes.values() for name, value in axis.values.items() if value.discovery
        }

    def cell(self, identifier: str, values: Values) -> Cell:
        keys = self._values_of(self._environment_keys, values)
        if keys.get("pip") and not keys.get("python") and "python" not in map(canonical_name, keys.get("conda", ())):
            keys["python"] = DEFAULT_PYTHON
        environment = EnvironmentSpec(**keys)
        keys = self._values_of(self._other_keys, values)
        if self._require_run and not ("run" in keys and keys["run"].strip()):
            self._complain_of_run(values, blank="run" in keys)
        keys.setdefault("run", "")
        return Cell(identifier, values, Recipe(environment=environment, **keys), content_hash(environment))

    def unfaulted_items(self) -> list[Item]:
        return [item for item in self._items() if item not in self._failed]

    def _items(self) -> list[Item]:
        return [item for key in (self._layers.vars, *self._environment_keys, *self._other_keys) for item in key.items()]

    def _complain_of_run(self, values: Values, *, blank: bool) -> None:
        """A `run` that was typed and gave no text at all has been complained of, or rests on an unknown name."""
        if self._run is None:
            self._problems.add((), NO_RUN)
        elif blank or not self._run.layers_for(values):
            self._problems.add((), NO_RUN, example=self._example(values))

    def _values_of(self, keys: list[RecipeKey], values: Values) -> dict[str, Any]:
        return {key.name: value for key in keys if (value := self._value(key, values)) is not None}

    def _value(self, key: RecipeKey, values: Values) -> Any:
        mix = tuple(map(values.get, key.depends_on))
        if mix in key.remembered:
            return key.remembered[mix]
        value = self._combine(key, values)
        if len(key.remembered) < MAX_REMEMBERED:
            key.remembered[mix] = value
        return value

    def _combine(self, key: RecipeKey, values: Values) -> Any:
        is_vars = key is self._layers.vars
        names = dict(values) if is_vars else self._value(self._layers.vars, values) | values
        if self._undiscovered:
            names.update((axis, UNKNOWN) for axis, _ in self._undiscovered & values.items())
        if key.name in LISTS:
            found = [item.constant or self._evaluate(item, names, values) for _, item in key.layers_for(values)]
            listed = [entry[1] for entry in found if entry and entry[1] is not None]
            return merge_requirements(listed) if key.name == "pip" else tuple(listed)
        settled: dict[str | None, tuple[str | None, Any]] = {}
        for axis, item in key.layers_for(values):
            name, value = self._evaluate(item, names, values) or (str(item.place[-1]), UNKNOWN if is_vars else None)
            if value is None:
                continue
            if name in settled and settled[name][1] != value and UNKNOWN not in (value, settled[name][1]):
                self._check_replacement(item, name, settled[name][0], axis, values)
            settled[name] = axis, value
            if is_vars and name not in values:
                names[str(name)] = value
        if key.name in MAPPINGS:
            return {name: value for name, (_, value) in settled.items()}
        return settled[None][1] if settled else None

    def _evaluate(self, item: Item, names: Values, values: Values) -> tuple[str | None, Any] | None:
        if item not in self._failed:
            try:
                return item.evaluate(names)
            except ValueError as error:
                self._failed.add(item)
                self._problems.add(item.place, str(error), example=self._example(values) if item.names else "")
        return None

    def _example(self, values: Values) -> str:
        return cell_id({name: "…" if (name, value) in self._undiscovered else value for name, value in values.items()})

    def _check_replacement(
        self, item: Item, name: str | None, first: str | None, second: str | None, values: Values
    ) -> None:
        what = f"{item.key}.{name}" if name else item.key
        if first == second:
            self._problems.add(item.place, f'two entries of "{item.key}" would both be "{name}". Name them apart.')
        elif first in self._axes and second in self._axes:
            message = (
                f'axes "{first}" and "{second}" give "{what}" different values. Set it in one, or exclude the cell.'
            )
            self._problems.add(item.place, message, example=self._example(values))
