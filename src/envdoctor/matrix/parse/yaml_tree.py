"""YAML bytes to a tree of text with positions.

The tree is built from PyYAML's events: its loaders turn `3.10` into `3.1` and drop repeated keys, and its composer
meets a deep or cyclic file before any limit can.
"""

from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct

from envdoctor.matrix.errors import ErrorCollector, Position
from envdoctor.matrix.parse.yaml_errors import MAX_DEPTH, QUOTE_RANGE, QUOTE_TEMPLATE, explain_encoding, explain_syntax
from envdoctor.util.fs import decode_text

MAX_NODES = 1_000_000


class Node(Struct):
    """A piece of YAML as it was typed. A `garbled` one has been complained of."""

    value: "str | list[Node] | dict[str, Node] | None"
    position: Position
    key_positions: dict[str, Position] = {}
    garbled: bool = False
    size: int = 1
    height: int = 0

    def holds_key(self, name: str) -> bool:
        """At any depth."""
        if isinstance(self.value, dict):
            return name in self.value or any(child.holds_key(name) for child in self.value.values())
        return isinstance(self.value, list) and any(child.holds_key(name) for child in self.value)


def read_tree(data: bytes, problems: ErrorCollector) -> Node:
    lines = decode_text(data).splitlines()
    try:
        return _TreeBuilder(yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), lines, problems).document()
    except yaml.MarkedYAMLError as error:
        position, message = explain_syntax(error, lines)
        if any((line, told) == (position[0], message) for (line, _), told in problems.found):
            raise problems.error() from None
        problems.refuse(position, message)
    except yaml.reader.ReaderError as error:
        problems.refuse(*explain_encoding(error, data))


class _TreeBuilder:
    def __init__(self, events: Iterator[Any], lines: list[str], problems: ErrorCollector) -> None:
        self._events = events
        self._lines = lines
        self._problems = problems
        self._anchors: dict[str, Node | None] = {}

    def document(self) -> Node:
        root = Node(None, (1, 1))
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent) and (node := self._node(next(self._events), 0)).value:
                if root.value:
                    message = "a second YAML document starts here. Keep one matrix to a file."
                    self._problems.refuse(_position(event), message)
                root = node
        return root

    def _node(self, event: Any, depth: int) -> Node:
        return self._alias(event) if isinstance(event, yaml.AliasEvent) else self._written(event, depth)

    def _alias(self, event: Any) -> Node:
        if node := self._anchors.get(event.anchor):
            return node
        if event.anchor in self._anchors:
            message = f'alias "*{event.anchor}" is inside its own anchor. Remove the cycle.'
        else:
            message = f'no anchor "&{event.anchor}" comes before this. Define it, or quote the text.'
        return self._problems.refuse(_position(event), message)

    def _written(self, event: Any, depth: int) -> Node:
        node = Node(None, _position(event))
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            self._fill_scalar(node, event)
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = self._children(node, depth)
        else:
            self._fill_mapping(node, self._children(node, depth))
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self._garble(node, node.position, f'YAML reads "{event.tag}" as a tag. Put the value in quotes.')
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _garble(self, node: Node, position: Position, message: str) -> None:
        node.garbled = True
        self._problems.at(position, message)

    def _fill_scalar(self, node: Node, event: Any) -> None:
        node.value = None if not event.style and event.value in ("", "~") else event.value
        if event.style == ">" and not event.value:
            self._garble(node, node.position, QUOTE_RANGE)
        elif not event.style:
            for index in range(event.start_mark.line + 1, min(event.end_mark.line + 1, len(self._lines))):
                if self._lines[index].lstrip().startswith("- "):
                    message = "a stray indent joins this item to the text above. Align it with its neighbours."
                    self._garble(node, (index + 1, self._lines[index].index("-") + 1), message)

    def _children(self, parent: Node, depth: int) -> list[Node]:
        parent.height = 1
        self._check_limits(parent, depth, parent.position)
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            child = self._node(event, depth + 1)
            parent.size += child.size
            parent.height = max(parent.height, child.height + 1)
            self._check_limits(parent, depth, _position(event))
            children.append(child)
        return children

    def _check_limits(self, node: Node, depth: int, at: Position) -> None:
        if depth + node.height > MAX_DEPTH:
            self._problems.refuse(at, f"this is nested {depth + node.height} deep, and the limit is {MAX_DEPTH}.")
        if node.size > MAX_NODES:
            self._problems.refuse(at, f"aliases expand this to {node.size:,} nodes, and the limit is {MAX_NODES:,}.")

    def _fill_mapping(self, parent: Node, children: list[Node]) -> None:
        entries: dict[str, Node] = {}
        merged: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if isinstance(key.value, dict):
                self._garble(parent, parent.position, QUOTE_TEMPLATE)
            elif not isinstance(key.value, str):
                self._garble(parent, key.position, "a key must be text. Put it in quotes.")
            elif key.value == "<<":
                merged += value.value if isinstance(value.value, list) else [value]
            elif key.value in entries:
                first = parent.key_positions[key.value][0]
                self._problems.at(key.position, f'repeated key "{key.value}", first on line {first}. Keep one of them.')
            else:
                entries[key.value], parent.key_positions[key.value] = value, key.position
        parent.value = self._inherited(parent, merged) | entries

    def _inherited(self, parent: Node, merged: list[Node]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for source in merged:
            if not isinstance(source.value, dict):
                self._garble(parent, source.position, '"<<" merges mappings only. Give it an alias of one.')
                continue
            for name, value in source.value.items():
                entries.setdefault(name, value)
                parent.key_positions.setdefault(name, source.key_positions[name])
        return entries


def _position(event: Any) -> Position:
    return event.start_mark.line + 1, event.start_mark.column + 1
