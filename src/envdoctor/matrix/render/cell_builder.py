"""Build a cell's recipe from the shared keys and the keys of its axis values."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.model import CELL_VARIABLE, LATEST, UNSET, Cell, Matrix, Overlay, Values, cell_id, sets_recipe_key
from envdoctor.matrix.recipe import DEFAULT_BASE, DEFAULT_PYTHON, HIGHEST, EnvironmentSpec, Recipe
from envdoctor.matrix.render.file_refs import FileResolver, merge_requirements
from envdoctor.matrix.render.items import LISTS, MAPPINGS, MAX_CACHED, UNKNOWN, Item, ItemResult, create_items
from envdoctor.matrix.selectors import known_values
from envdoctor.util.fs import content_hash
from envdoctor.util.package_syntax import canonical_name

NO_RUN = 'there is no "run". Add the repro, such as "run: python repro.py".'


@dataclass(eq=False)
class RecipeKey:
    """All items of one recipe key. Its value is cached for each combination of the axes in `depends_on`."""

    name: str
    shared: list[Item]
    by_value: dict[str, dict[str | None, list[Item]]] = field(default_factory=dict)
    depends_on: tuple[str, ...] = ()
    cache: dict[tuple[str | None, ...], Any] = field(default_factory=dict)

    def select_items(self, values: Values) -> list[Item]:
        """Return the items that apply to a cell: the shared ones, then those of each axis."""
        items = self.shared.copy()
        for axis, by_value in self.by_value.items():
            items += by_value.get(values.get(axis), ())
        return items


def _collect_overlays(matrix: Matrix) -> dict[str, dict[str, Overlay]]:
    """Return the overlay of each value of each axis, including those that only `include` adds."""
    known = known_values(matrix)
    overlays = {}
    for name, axis in matrix.axes.items():
        overlays[name] = {value: axis.build_overlay(value) for value in known[name]}
    recipe_keys = {name for name, values in known.items() if sets_recipe_key(name, values)}
    for index, entry in enumerate(matrix.include):
        for name, value in entry.items():
            if name not in matrix.axes:
                keys = {name: value} if name in recipe_keys else {}
                overlays.setdefault(name, {}).setdefault(value, Overlay(keys, ("include", index)))
            elif value in overlays[name] and value not in matrix.axes[name].values:
                overlays[name][value] = Overlay(overlays[name][value].keys, ("include", index, name))
    return overlays


class CellBuilder:
    """Builds cells, and adds their errors to `errors`."""

    def __init__(self, matrix: Matrix, errors: ErrorCollector, *, require_run: bool = True) -> None:
        self._axes = matrix.axes
        self._apt_axes = [axis.name for axis in matrix.axes.values() if axis.subject and axis.subject.kind == "apt"]
        self._errors = errors
        self._require_run = require_run
        self._shared = matrix.shared
        self._overlays = _collect_overlays(matrix)
        self._resolver = FileResolver(matrix.path.parent)
        self._items: list[Item] = []
        self._vars = self._collect_key("vars", ())
        self._environment_keys = self._collect_keys(EnvironmentSpec.__struct_fields__)
        self._other_keys = self._collect_keys(Recipe.__struct_fields__)
        self._run = next((key for key in self._other_keys if key.name == "run"), None)
        # Items whose error was reported are skipped. That includes a file entry with an unreadable part.
        incomplete = {place[:-1] for place in errors.unreadable}
        self._failed = {item for item in self._items if item.place in incomplete}
        self._undiscovered = {
            (axis.name, name) for axis in matrix.axes.values() for name, value in axis.values.items() if value.discovery
        }

    def build(self, identifier: str, values: Values) -> Cell:
        """Build the cell that has these values."""
        keys = self._render_keys(self._environment_keys, values)
        if keys.get("pip") and not keys.get("python") and "python" not in map(canonical_name, keys.get("conda", ())):
            keys["python"] = DEFAULT_PYTHON
        if not keys.get("apt") and any(name in values for name in self._apt_axes):
            keys.setdefault("base", DEFAULT_BASE)  # `none` means absent from Debian, which this machine may not be
        if keys.get("pip") and keys.get("resolution", HIGHEST) != HIGHEST:
            keys["pip"] = replace(keys["pip"], newest=self._list_latest(values))
        environment = EnvironmentSpec(**keys)
        keys = self._render_keys(self._other_keys, values)
        if self._require_run and not keys.get("run", "").strip():
            self._report_missing_run(values, blank="run" in keys)
        keys.setdefault("run", "")
        _separate_unset(keys)
        return Cell(identifier, values, Recipe(environment=environment, **keys), content_hash(environment))

    def items_without_errors(self) -> list[Item]:
        """Return the items for which no error was reported so far."""
        return [item for item in self._items if item not in self._failed]

    def _collect_keys(self, names: tuple[str, ...]) -> list[RecipeKey]:
        """Return those of the named keys that the matrix sets anywhere."""
        keys = (self._collect_key(name, self._vars.depends_on) for name in names)
        return [key for key in keys if key.shared or key.by_value]

    def _collect_key(self, name: str, vars_axes: tuple[str, ...]) -> RecipeKey:
        """Collect a key's items, and find the axes that it depends on. `vars_axes` are those that `vars` uses."""
        key = RecipeKey(name, list(create_items(name, None, self._shared, self._resolver)))
        items = key.shared.copy()
        for axis, overlays in self._overlays.items():
            for value, overlay in overlays.items():
                if name in overlay.keys:
                    key.by_value.setdefault(axis, {})[value] = list(create_items(name, axis, overlay, self._resolver))
                    items += key.by_value[axis][value]
        self._items += items

        used_names = {used for item in items for used in item.names}
        depends_on = set(key.by_value)
        if CELL_VARIABLE in used_names:
            depends_on.update(self._overlays)
        elif used_names:
            depends_on.update(used_names & self._overlays.keys(), vars_axes)
        key.depends_on = tuple(depends_on)
        return key

    def _list_latest(self, values: Values) -> tuple[str, ...]:
        """Return the pip packages that an axis has at `latest` in this cell."""
        targets = [axis.value(LATEST).subject for name, axis in self._axes.items() if values.get(name) == LATEST]
        return tuple(sorted(canonical_name(target.name) for target in targets if target and target.kind == "pip"))

    def _report_missing_run(self, values: Values, *, blank: bool) -> None:
        """Report a missing or blank `run`, but not one that has its own error or depends on an unknown value."""
        if self._run is None:
            self._errors.add((), NO_RUN)
        elif blank or not self._run.select_items(values):
            self._errors.add((), NO_RUN, example=self._format_cell(values))

    def _render_keys(self, keys: list[RecipeKey], values: Values) -> dict[str, Any]:
        """Return the value of each key that is set in this cell."""
        return {key.name: value for key in keys if (value := self._render_key(key, values)) is not None}

    def _render_key(self, key: RecipeKey, values: Values) -> Any:
        """Return a key's value in this cell, or None if it is not set."""
        cache_key = tuple(map(values.get, key.depends_on))
        if cache_key in key.cache:
            return key.cache[cache_key]
        # The key's templates can use `vars` and the cell's values.
        names: Values = ({} if key is self._vars else self._render_key(self._vars, values)) | values
        for axis, group in self._undiscovered:
            if values.get(axis) == group:
                names[axis] = UNKNOWN
        combine = self._concatenate_items if key.name in LISTS else self._merge_items
        value = combine(key, names, values)
        if len(key.cache) < MAX_CACHED:
            key.cache[cache_key] = value
        return value

    def _concatenate_items(self, key: RecipeKey, names: Values, values: Values) -> Any:
        """Return the value of a list key: the shared items, then those of each axis."""
        parts = []
        for item in key.select_items(values):
            result = self._evaluate(item, names, values)
            if result is not None and result[1] is not None:
                parts.append(result[1])
        return merge_requirements(parts) if key.name == "pip" else tuple(parts)

    def _merge_items(self, key: RecipeKey, names: Values, values: Values) -> Any:
        """Return the value of a mapping or scalar key. An axis's item replaces a shared one of the same name."""
        is_vars = key is self._vars
        # A scalar is stored under the name None.
        merged: dict[str | None, Any] = {}
        set_by: dict[str | None, str | None] = {}
        for item in key.select_items(values):
            result = self._evaluate(item, names, values)
            if result is None and is_vars:
                result = str(item.place[-1]), UNKNOWN
            if result is None or result[1] is None:
                continue
            name, value = result
            if value == UNSET and set_by.get(name) is not None:
                continue  # `none` removes a shared entry, and gives way to another axis
            if name in merged and merged[name] not in (value, UNKNOWN, UNSET) and value != UNKNOWN:
                self._check_conflict(item, name, set_by[name], values)
            merged[name] = value
            set_by[name] = item.axis
            if is_vars and name not in values:
                names[str(name)] = value  # later `vars` entries can use this one
        return merged if key.name in MAPPINGS else merged.get(None)

    def _evaluate(self, item: Item, names: Values, values: Values) -> ItemResult | None:
        """Evaluate an item. If that fails, report the error once and return None."""
        if item in self._failed:
            return None
        try:
            return item.evaluate(names)
        except ValueError as error:
            self._failed.add(item)
            self._errors.add(item.place, str(error), example=self._format_cell(values) if item.names else "")
            return None

    def _format_cell(self, values: Values) -> str:
        """Return a cell's id for a message, with "…" for versions that are not discovered yet."""
        return cell_id({name: "…" if (name, value) in self._undiscovered else value for name, value in values.items()})

    def _check_conflict(self, item: Item, name: str | None, first_axis: str | None, values: Values) -> None:
        """Report two different values for one name, if they come from the same place or from two axes."""
        if first_axis == item.axis:
            self._errors.add(item.place, f'two entries of "{item.key}" would both be "{name}". Rename one.')
        elif first_axis in self._axes and item.axis in self._axes:
            what = f"{item.key}.{name}" if name else item.key
            message = (
                f'axes "{first_axis}" and "{item.axis}" give "{what}" different values. '
                "Set it in one, or exclude the cell."
            )
            self._errors.add(item.place, message, example=self._format_cell(values))


def _separate_unset(keys: dict[str, Any]) -> None:
    """Take the entries that are `none` out of `env` and `machine`. List those of `env` under `unset_env`."""
    for key in ("env", "machine"):
        entries = keys.get(key)
        if entries and UNSET in entries.values():
            keys[key] = {name: value for name, value in entries.items() if value != UNSET}
            if key == "env":
                keys["unset_env"] = tuple(sorted(entries.keys() - keys[key].keys()))
