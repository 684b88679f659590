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
    """The form that one part of a matrix file must have."""

    def read(self, node: Node, place: KeyPath, errors: ErrorCollector) -> Any:
        """Return a node as plain data. Return None if it is not set, or if it is invalid, which adds an error."""
        errors.positions.values[place] = node.position
        if node.invalid:
            errors.unreadable.add(place)
        elif node.value is not None:
            try:
                return self.parse(node, place, errors)
            except ValueError as error:
                keys = [part for part in place if isinstance(part, str)]
                name = keys[-1] if keys else ""
                errors.reject(place, f"{name}: {error}")
        return None

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> Any:
        """Convert a node that has a value. Raise ValueError if it has the wrong form."""
        raise NotImplementedError

    def json_schema(self) -> Json:
        """Return the JSON Schema of this shape."""
        raise NotImplementedError


class Text(Shape, frozen=True):
    """A single value. It is passed through `convert`, and must be one of `choices` if there are any."""

    convert: Callable[[str], object] = str
    choices: Sequence[str] = ()

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> object:
        if isinstance(node.value, dict):
            raise ValueError('expected text, but YAML read a mapping. Put text that contains ": " or "{" in quotes.')
        if not isinstance(node.value, str):
            raise ValueError("expected one piece of text, not a list. For several lines, start the value with |.")
        if "\0" in node.value:
            raise ValueError("text cannot contain a NUL character. Remove it.")
        if self.choices and node.value not in self.choices:
            raise ValueError(f'unknown choice "{node.value}". {suggest(node.value, self.choices)}')
        return self.convert(node.value)

    def json_schema(self) -> Json:
        return {"enum": [*self.choices, None]} if self.choices else {"$ref": "#/$defs/text"}


class ListOf(Shape, frozen=True):
    """A list, or one bare item. An item that is not set is dropped, or refused with the message `if_unset`."""

    item: Shape
    if_unset: str = ""

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> list[Any]:
        items: list[Any] = []
        for child in node.value if isinstance(node.value, list) else [node]:
            item = self.item.read(child, (*place, len(items)), errors)
            if item is not None:
                items.append(item)
            elif child.value is None and self.if_unset:
                errors.reject((*place, len(items)), self.if_unset)
        return items

    def json_schema(self) -> Json:
        return {"if": {"type": "array"}, "then": {"items": self.item.json_schema()}, "else": self.item.json_schema()}


class MappingOf(Shape, frozen=True):
    """A mapping whose keys are the user's own. With `keep_unset`, a key counts even when it has no value."""

    item: Shape
    keep_unset: bool = False

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> Json:
        entries = {}
        for name, child in _read_mapping(node, place, errors):
            item = self.item.read(child, (*place, name), errors)
            if item is not None or self.keep_unset:
                entries[name] = item
        return entries

    def json_schema(self) -> Json:
        return {"type": ["object", "null"], "additionalProperties": self.item.json_schema()}


class Fields(Shape, frozen=True):
    """A mapping with known keys, each with its shape and a description.

    `where` names the mapping in messages. `advise` may give advice for an unknown key, in place of "Did you mean".
    """

    fields: Mapping[str, tuple[Shape, str]]
    where: Callable[[KeyPath], str]
    required: Sequence[str] = ()
    advise: Callable[[str], str | None] = lambda name: None

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> Json | None:
        entries = {}
        for name, child in _read_mapping(node, place, errors):
            if name not in self.fields:
                self._reject_unknown(name, child, place, errors)
                continue
            shape, _ = self.fields[name]
            item = shape.read(child, (*place, name), errors)
            if item is not None:
                entries[name] = item
        missing = [name for name in self.required if entries.get(name) in (None, [])]
        for name in missing:
            if not errors.has_unreadable(*place, name):
                errors.reject((*place, name), f'"{name}" is missing{self.where(place)}. Add it.')
        return None if missing else entries

    def _reject_unknown(self, name: str, node: Node, place: KeyPath, errors: ErrorCollector) -> None:
        our_name = _KEYS_FROM_OTHER_TOOLS.get(name)
        intended = our_name if our_name in self.fields else closest_match(name, self.fields)
        advice = self.advise(name) or suggest(intended or name, self.fields)
        if "\xa0" in name:
            advice = "It contains no-break spaces, often from copying a web page. Retype them."
        elif ":" in name or "=" in name:
            advice = 'Write "key: value", with a space after the colon.'
        errors.positions.values[*place, name] = node.position
        errors.reject((*place, name), f'unknown key "{name}"{self.where(place)}. {advice}', key=True)
        if intended:
            errors.unreadable.add((*place, intended))

    def json_schema(self) -> Json:
        keys = {name: {"description": text, **shape.json_schema()} for name, (shape, text) in self.fields.items()}
        required = {"required": list(self.required)} if self.required else {}
        return {"type": ["object", "null"], "properties": keys, "additionalProperties": False, **required}


class Either(Shape, frozen=True):
    """One shape for a mapping, and another for text or a list."""

    mapping: Shape
    otherwise: Shape

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> Any:
        return (self.mapping if isinstance(node.value, dict) else self.otherwise).parse(node, place, errors)

    def json_schema(self) -> Json:
        return {"if": {"type": "object"}, "then": self.mapping.json_schema(), "else": self.otherwise.json_schema()}


class ListItem(Text, frozen=True):
    """Text in a list whose items users also try to write as mappings."""

    if_mapping: str = ""

    def parse(self, node: Node, place: KeyPath, errors: ErrorCollector) -> object:
        if isinstance(node.value, dict):
            raise ValueError(self.if_mapping)
        return super().parse(node, place, errors)


def _read_mapping(node: Node, place: KeyPath, errors: ErrorCollector) -> list[tuple[str, Node]]:
    """Return the entries of a mapping node, and record the positions of its keys."""
    if not isinstance(node.value, dict):
        raise ValueError('expected a mapping. Write "key: value" lines, with a space after each colon.')
    if any("\0" in name for name in node.value):
        raise ValueError("a key cannot contain a NUL character. Remove it.")
    errors.positions.keys.update({(*place, name): position for name, position in node.key_positions.items()})
    return list(node.value.items())
