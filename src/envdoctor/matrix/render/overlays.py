"""For each recipe key, what the shared recipe and each axis value give it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from envdoctor.matrix.axes import overlay_for
from envdoctor.matrix.model import CELL_VARIABLE, KEY_AXES, Matrix, Overlay, Values
from envdoctor.matrix.render.file_refs import FileResolver
from envdoctor.matrix.render.items import Item, items_of
from envdoctor.matrix.selectors import known_values

# An item, after the axis that brings it; None stands for the shared recipe.
AxisItem = tuple[str | None, Item]


@dataclass(eq=False)
class RecipeKey:
    """Its value depends on few axes, so it is worked out once for each mix of those."""

    name: str
    shared: list[AxisItem]
    by_value: dict[str, dict[str | None, list[AxisItem]]]
    depends_on: tuple[str, ...] = ()
    remembered: dict[tuple[str | None, ...], Any] = field(default_factory=dict)

    def items(self) -> Iterator[Item]:
        yield from (item for _, item in self.shared)
        for values in self.by_value.values():
            yield from (item for layers in values.values() for _, item in layers)

    def layers_for(self, values: Values) -> list[AxisItem]:
        layers = self.shared.copy()
        for axis, by_value in self.by_value.items():
            layers += by_value.get(values.get(axis), ())
        return layers


class RecipeKeys:
    def __init__(self, matrix: Matrix) -> None:
        self._shared = matrix.shared
        self._references = FileResolver(matrix.path.parent)
        self.overlays = _overlays(matrix)
        self.vars = self._key("vars", ())

    def keys_in_use(self, names: tuple[str, ...]) -> list[RecipeKey]:
        keys = (self._key(name, self.vars.depends_on) for name in names)
        return [key for key in keys if key.shared or key.by_value]

    def _key(self, name: str, through_vars: tuple[str, ...]) -> RecipeKey:
        key = RecipeKey(name, self._layers(name, None, self._shared), {})
        for axis, overlays in self.overlays.items():
            if setting := {value: overlay for value, overlay in overlays.items() if name in overlay.keys}:
                key.by_value[axis] = {value: self._layers(name, axis, overlay) for value, overlay in setting.items()}
        mentioned = {mention for item in key.items() for mention in item.names}
        axes = self.overlays.keys()
        relevant = axes if CELL_VARIABLE in mentioned else key.by_value.keys() | (mentioned & axes)
        key.depends_on = tuple({*relevant, *(through_vars if mentioned else ())})
        return key

    def _layers(self, name: str, axis: str | None, overlay: Overlay) -> list[AxisItem]:
        return [(axis, item) for item in items_of(name, overlay, self._references)]


def _overlays(matrix: Matrix) -> dict[str, dict[str, Overlay]]:
    """For every name that a cell may have, what each of its values adds."""
    known = known_values(matrix)
    overlays = {name: {value: overlay_for(axis, value) for value in known[name]} for name, axis in matrix.axes.items()}
    for index, entry in enumerate(matrix.include):
        for name, value in entry.items():
            if name not in matrix.axes:
                keys = {name: value} if name in KEY_AXES else {}
                overlays.setdefault(name, {}).setdefault(value, Overlay(keys, ("include", index)))
            elif value in overlays[name] and value not in matrix.axes[name].values:
                overlays[name][value] = Overlay(overlays[name][value].keys, ("include", index, name))
    return overlays
