"""The forms that a part of a matrix file can take. Each reads a node to plain data, and gives its own JSON Schema.

A validation library would do the checking too, but setting one up takes longer than the rest of loading a matrix.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from envdoctor.errors import closest_match, suggest
from envdoctor.matrix.errors import ErrorCollector, KeyPath
from envdoctor.matrix.parse.yaml_tree import Node

Json = dict[str, Any]
# An editor's YAML reader turns 3.11 into a number, so the JSON Schema admits every kind of scalar.
DEFINITIONS = {"text": {"type": ["string", "number", "boolean", "null"]}}
_KEYS_FROM_OTHER_TOOLS = {"matrix": "axes", "image": "base", "command": "run", "script": "run", "environment": "env"}


class Shape(Struct, frozen=True):
    def read(self, node: Node, place: KeyPath, problems: ErrorCollector) -> Any:
        """None for what is not set, and for what is wrong."""
        problems.positions.values[place] = node.position
        if node.garbled:
            problems.unread.add(place)
        elif node.value is not None:
            try:
                return self.parse(node, place, problems)
            except ValueError as error:
                name = next((part for part in reversed(place) if isinstance(part, str)), "")
                problems.reject(place, f"{name}: {error}")
        return None

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> Any:
        raise NotImplementedError

    def json_schema(self) -> Json:
        raise NotImplementedError


class Text(Shape, frozen=True):
    convert: Callable[[str], object] = str
    choices: Sequence[str] = ()

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> object:
        if isinstance(node.value, dict):
            raise ValueError('expected text, but YAML read a mapping. Put text that holds ": " or "{" in quotes.')
        if not isinstance(node.value, str):
            raise ValueError("expected one piece of text, not a list. For several lines, start the value with |.")
        if "\0" in node.value:
            raise ValueError("text cannot hold a NUL character. Remove it.")
        if self.choices and node.value not in self.choices:
            raise ValueError(f'unknown choice "{node.value}". {suggest(node.value, self.choices)}')
        return self.convert(node.value)

    def json_schema(self) -> Json:
        return {"enum": [*self.choices, None]} if self.choices else {"$ref": "#/$defs/text"}


class Many(Shape, frozen=True):
    """A list, or one bare item. An item that is not set is dropped, or refused with the message `if_unset`."""

    item: Shape
    if_unset: str = ""

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> list[Any]:
        items: list[Any] = []
        for child in node.value if isinstance(node.value, list) else [node]:
            if (item := self.item.read(child, (*place, len(items)), problems)) is not None:
                items.append(item)
            elif child.value is None and self.if_unset:
                problems.reject((*place, len(items)), self.if_unset)
        return items

    def json_schema(self) -> Json:
        return {"if": {"type": "array"}, "then": {"items": self.item.json_schema()}, "else": self.item.json_schema()}


class Named(Shape, frozen=True):
    """A mapping whose keys are the user's own. With `keep_unset`, a key counts even when it has no value."""

    item: Shape
    keep_unset: bool = False

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> Json:
        entries = {
            name: self.item.read(child, (*place, name), problems) for name, child in _keys(node, place, problems)
        }
        return {name: item for name, item in entries.items() if item is not None or self.keep_unset}

    def json_schema(self) -> Json:
        return {"type": ["object", "null"], "additionalProperties": self.item.json_schema()}


class Fields(Shape, frozen=True):
    """A mapping with known keys, each with its shape and a description. `advise` may know better than a near name."""

    fields: Mapping[str, tuple[Shape, str]]
    where: Callable[[KeyPath], str]
    required: Sequence[str] = ()
    advise: Callable[[str], str | None] = lambda name: None

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> Json | None:
        entries = {}
        for name, child in _keys(node, place, problems):
            if name not in self.fields:
                self._reject_unknown(name, child, place, problems)
            elif (item := self.fields[name][0].read(child, (*place, name), problems)) is not None:
                entries[name] = item
        missing = [name for name in self.required if entries.get(name) in (None, [])]
        for name in missing:
            if not problems.unread_under(*place, name):
                problems.reject((*place, name), f'"{name}" is missing{self.where(place)}. Add it.')
        return None if missing else entries

    def _reject_unknown(self, name: str, node: Node, place: KeyPath, problems: ErrorCollector) -> None:
        borrowed = _KEYS_FROM_OTHER_TOOLS.get(name)
        meant = borrowed if borrowed in self.fields else closest_match(name, self.fields)
        advice = self.advise(name) or suggest(meant or name, self.fields)
        if "\xa0" in name:
            advice = "It holds no-break spaces, as text pasted from a page does; retype them."
        elif ":" in name or "=" in name:
            advice = 'Write "key: value", with a space after the colon.'
        problems.positions.values[*place, name] = node.position
        problems.reject((*place, name), f'unknown key "{name}"{self.where(place)}. {advice}', key=True)
        if meant:
            problems.unread.add((*place, meant))

    def json_schema(self) -> Json:
        keys = {name: {"description": text, **shape.json_schema()} for name, (shape, text) in self.fields.items()}
        required = {"required": list(self.required)} if self.required else {}
        return {"type": ["object", "null"], "properties": keys, "additionalProperties": False, **required}


class Either(Shape, frozen=True):
    """One shape for a mapping, and another for text or a list."""

    mapping: Shape
    otherwise: Shape

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> Any:
        return (self.mapping if isinstance(node.value, dict) else self.otherwise).parse(node, place, problems)

    def json_schema(self) -> Json:
        return {"if": {"type": "object"}, "then": self.mapping.json_schema(), "else": self.otherwise.json_schema()}


class Listed(Text, frozen=True):
    """Text in a list whose items users also try to write as mappings."""

    if_mapping: str = ""

    def parse(self, node: Node, place: KeyPath, problems: ErrorCollector) -> object:
        if isinstance(node.value, dict):
            raise ValueError(self.if_mapping)
        return super().parse(node, place, problems)


def _keys(node: Node, place: KeyPath, problems: ErrorCollector) -> list[tuple[str, Node]]:
    if not isinstance(node.value, dict):
        raise ValueError('expected a mapping. Write "key: value" lines, with a space after each colon.')
    if any("\0" in name for name in node.value):
        raise ValueError("a key cannot hold a NUL character. Remove it.")
    problems.positions.keys.update({(*place, name): position for name, position in node.key_positions.items()})
    return list(node.value.items())
