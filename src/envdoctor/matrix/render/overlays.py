"""Collect, for each recipe key, the items from the shared recipe and from each axis value."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from envdoctor.matrix.axes import build_overlay
from envdoctor.matrix.model import CELL_VARIABLE, Matrix, Overlay, Values, sets_recipe_key
from envdoctor.matrix.render.file_refs import FileResolver
from envdoctor.matrix.render.items import Item, create_items
from envdoctor.matrix.selectors import known_values

# The axis that an item comes from (None for the shared recipe), and the item.
AxisItem = tuple[str | None, Item]


@dataclass(eq=False)
class RecipeKey:
    """All items of one recipe key. Its value is cached for each combination of the axes in `depends_on`."""

    name: str
    shared: list[AxisItem]
    by_value: dict[str, dict[str | None, list[AxisItem]]]
    depends_on: tuple[str, ...] = ()
    cache: dict[tuple[str | None, ...], Any] = field(default_factory=dict)

    def items(self) -> Iterator[Item]:
        """Yield the key's items, from the shared recipe and from every axis value."""
        groups = [self.shared]
        for by_value in self.by_value.values():
            groups += by_value.values()
        for group in groups:
            for _, item in group:
                yield item

    def select_items(self, values: Values) -> list[AxisItem]:
        """Return the items that apply to a cell: the shared ones, then those of each axis."""
        items = self.shared.copy()
        for axis, by_value in self.by_value.items():
            items += by_value.get(values.get(axis), ())
        return items


class RecipeKeys:
    """Builds the RecipeKey objects of one matrix."""

    def __init__(self, matrix: Matrix) -> None:
        self._shared = matrix.shared
        self._resolver = FileResolver(matrix.path.parent)
        self.overlays = _collect_overlays(matrix)
        self.vars = self._build_key("vars", ())

    def keys_in_use(self, names: tuple[str, ...]) -> list[RecipeKey]:
        """Return those of the named keys that the matrix sets anywhere."""
        keys = (self._build_key(name, self.vars.depends_on) for name in names)
        return [key for key in keys if key.shared or key.by_value]

    def _build_key(self, name: str, vars_axes: tuple[str, ...]) -> RecipeKey:
        """Collect a key's items, and find the axes that it depends on. `vars_axes` are those that `vars` uses."""
        key = RecipeKey(name, self._create_axis_items(name, None, self._shared), {})
        for axis, overlays in self.overlays.items():
            for value, overlay in overlays.items():
                if name in overlay.keys:
                    key.by_value.setdefault(axis, {})[value] = self._create_axis_items(name, axis, overlay)

        used_names: set[str] = set()
        for item in key.items():
            used_names |= item.names
        depends_on = set(key.by_value)
        if CELL_VARIABLE in used_names:
            depends_on.update(self.overlays)
        elif used_names:
            depends_on.update(used_names & self.overlays.keys(), vars_axes)
        key.depends_on = tuple(depends_on)
        return key

    def _create_axis_items(self, name: str, axis: str | None, overlay: Overlay) -> list[AxisItem]:
        return [(axis, item) for item in create_items(name, overlay, self._resolver)]


def _collect_overlays(matrix: Matrix) -> dict[str, dict[str, Overlay]]:
    """Return the overlay of each value of each axis, including those that only `include` adds."""
    known = known_values(matrix)
    overlays = {}
    for name, axis in matrix.axes.items():
        overlays[name] = {value: build_overlay(axis, value) for value in known[name]}
    added: dict[str, list[str]] = {}
    for entry in matrix.include:
        for name, value in entry.items():
            added.setdefault(name, []).append(value)
    recipe_keys = {name for name, values in added.items() if sets_recipe_key(name, values)}
    for index, entry in enumerate(matrix.include):
        for name, value in entry.items():
            if name not in matrix.axes:
                keys = {name: value} if name in recipe_keys else {}
                overlays.setdefault(name, {}).setdefault(value, Overlay(keys, ("include", index)))
            elif value in overlays[name] and value not in matrix.axes[name].values:
                overlays[name][value] = Overlay(overlays[name][value].keys, ("include", index, name))
    return overlays
