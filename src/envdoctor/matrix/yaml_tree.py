"""YAML bytes to a tree of text with positions.

The tree is built from PyYAML's events: its loaders turn `3.10` into `3.1` and drop repeated keys, and its composer
meets a deep or cyclic file before any limit can.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from envdoctor.disk import text_of
from envdoctor.matrix.problems import Node, Position, Problems

MOST_BYTES = 1 << 20
MOST_DEPTH = 50
MOST_NODES = 1_000_000
QUOTE_TEMPLATE = 'YAML reads an unquoted "{{" as a mapping. Put the whole value in quotes: "{{ x }}".'


def read_tree(data: bytes, problems: Problems) -> Node:
    try:
        return _TreeBuilder(yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), problems).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        position = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        problems.at(position, _explain(error, text_of(data).splitlines(), position[0]))
    except yaml.reader.ReaderError as error:
        before = text_of(data[: error.position]).split("\n")
        problems.at(
            (len(before), len(before[-1]) + 1),
            f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8, with no control characters.",
        )
    raise problems.error()


def plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: plain(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [plain(child) for child in node.value]
    return node.value


def _explain(error: yaml.MarkedYAMLError, lines: list[str], number: int) -> str:
    line = lines[number - 1] if number <= len(lines) else ""
    problem = error.problem or "this is not YAML"
    if re.match(r" *(- *)?\t", line) or "tab character" in problem:
        return "a tab indents this line, and YAML allows only spaces. Replace the tab with spaces."
    if any("\xa0" in earlier for earlier in lines[max(0, number - 2) : number]):
        return "this line or the one before has no-break spaces, as text pasted from a page does. Retype its spaces."
    if re.match(r"""[^"']*\{\{""", line) and "mapping values" not in problem:
        return QUOTE_TEMPLATE
    if "mapping values are not allowed" in problem:
        return 'unexpected ": ". If this line starts a key, its indent is off; otherwise put the value in quotes.'
    if "block" in (error.context or "") and re.search(r"expected (key|'-'|<block end>)", problem):
        return (
            f"{problem}. Check that this line's indent matches its neighbours', and that quotes enclose a whole value."
        )
    if re.search(r"[:,\[] *>", line):
        return f'{problem}. A range that starts with ">" needs quotes: ">=1.2".'
    opened = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return f"{problem}{opened}. Close what is open, or put text with special characters in quotes."


class _TreeBuilder:
    def __init__(self, events: Iterator[Any], problems: Problems) -> None:
        self._events = events
        self._problems = problems
        self._anchors: dict[str, Node | None] = {}

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if root and node.value is not None:
                    self._refuse(_position(event), "a second YAML document starts here. Keep one matrix to a file.")
                root = root or node
        return root or Node(None, (1, 1))

    def _refuse(self, position: Position, message: str) -> NoReturn:
        self._problems.at(position, message)
        raise self._problems.error()

    def _node(self, event: Any, depth: int) -> Node:
        node = self._alias(event) if isinstance(event, yaml.AliasEvent) else self._written(event, depth)
        self._check_limits(node, depth, _position(event))
        return node

    def _check_limits(self, node: Node, depth: int, position: Position) -> None:
        if depth + node.height > MOST_DEPTH:
            self._refuse(position, f"this is nested {depth + node.height} deep, and the limit is {MOST_DEPTH}.")
        if node.size > MOST_NODES:
            self._refuse(position, f"aliases expand this to {node.size:,} nodes, and the limit is {MOST_NODES:,}.")

    def _alias(self, event: Any) -> Node:
        if event.anchor not in self._anchors:
            self._refuse(
                _position(event), f'no anchor "&{event.anchor}" comes before this. Define it, or quote the text.'
            )
        node = self._anchors[event.anchor]
        if node is None:
            self._refuse(_position(event), f'alias "*{event.anchor}" is inside its own anchor. Remove the cycle.')
        return node

    def _written(self, event: Any, depth: int) -> Node:
        node = Node(None, _position(event))
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self._problems.at(
                node.position, f'YAML reads "{event.tag}" as a tag and drops it. Put the value in quotes.'
            )
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            node.value = None if not event.style and event.value in ("", "~") else event.value
        else:
            children = self._children(node, depth)
            node.value = children if isinstance(event, yaml.SequenceStartEvent) else self._mapping(node, children)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, parent: Node, depth: int) -> list[Node]:
        parent.height = 1
        self._check_limits(parent, depth, parent.position)
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if _swallowed_an_item(event):
                self._problems.at(_position(event), 'a stray indent joins a later "- " line to this one. Align them.')
            child = self._node(event, depth + 1)
            parent.size += child.size
            parent.height = max(parent.height, child.height + 1)
            self._check_limits(parent, depth, _position(event))
            children.append(child)
        return children

    def _mapping(self, parent: Node, children: list[Node]) -> dict[str, Node] | str:
        entries: dict[str, Node] = {}
        merged: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if isinstance(key.value, dict):
                self._problems.at(parent.position, QUOTE_TEMPLATE)
                return "{{ '' }}"
            if not isinstance(key.value, str):
                self._problems.at(key.position, "a key must be text. Put it in quotes.")
            elif key.value == "<<":
                merged += value.value if isinstance(value.value, list) else [value]
            elif key.value in entries:
                first = parent.key_positions[key.value][0]
                self._problems.at(key.position, f'repeated key "{key.value}", first on line {first}. Keep one of them.')
            else:
                entries[key.value], parent.key_positions[key.value] = value, key.position
        return self._inherited(parent, merged) | entries

    def _inherited(self, parent: Node, merged: list[Node]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for source in merged:
            if not isinstance(source.value, dict):
                self._problems.at(source.position, '"<<" merges mappings only. Give it an alias of one.')
                continue
            for name, value in source.value.items():
                entries.setdefault(name, value)
                parent.key_positions.setdefault(name, source.key_positions[name])
        return entries


def _position(event: Any) -> Position:
    return event.start_mark.line + 1, event.start_mark.column + 1


def _swallowed_an_item(event: Any) -> bool:
    unquoted = isinstance(event, yaml.ScalarEvent) and not event.style
    return unquoted and event.end_mark.line > event.start_mark.line and " - " in event.value
