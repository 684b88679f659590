"""Parse YAML into a tree of strings with their positions.

The tree is built from PyYAML's events. Its loaders turn `3.10` into `3.1` and drop repeated keys, and its composer
would read a very deep or cyclic file before any limit could be checked.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct

from envdoctor.matrix.errors import ErrorCollector, Position
from envdoctor.util.fs import decode_text

MAX_NODES = 1_000_000
MAX_DEPTH = 50
QUOTE_TEMPLATE = 'YAML reads an unquoted "{{" as a mapping. Put the whole value in quotes: "{{ x }}".'
QUOTE_RANGE = 'YAML reads ">" as the start of a block of text. Put a range in quotes: ">=1.2".'


class Node(Struct):
    """A YAML value with its position.

    `invalid` means that an error was reported for it. `size` and `height` measure its tree with aliases expanded.
    """

    value: "str | list[Node] | dict[str, Node] | None"
    position: Position
    key_positions: dict[str, Position] = {}
    invalid: bool = False
    size: int = 1
    height: int = 0

    def contains_key(self, name: str) -> bool:
        """Return whether a mapping at any depth has this key."""
        if isinstance(self.value, dict):
            return name in self.value or any(child.contains_key(name) for child in self.value.values())
        return isinstance(self.value, list) and any(child.contains_key(name) for child in self.value)


def read_tree(data: bytes, errors: ErrorCollector) -> Node:
    """Parse a YAML file. Raise MatrixError if it cannot be parsed."""
    lines = decode_text(data).splitlines()
    try:
        events = yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return _TreeBuilder(events, lines, errors).read_document()
    except yaml.MarkedYAMLError as error:
        position, message = _explain_syntax(error, lines)
        for (line, _), reported in errors.messages:
            if line == position[0] and reported == message:
                raise errors.error() from None
        errors.fail(position, message)
    except yaml.reader.ReaderError as error:
        errors.fail(*_explain_encoding(error, data))


class _TreeBuilder:
    """Builds Nodes from PyYAML's events."""

    def __init__(self, events: Iterator[Any], lines: list[str], errors: ErrorCollector) -> None:
        self._events = events
        self._lines = lines
        self._errors = errors
        # An anchor maps to None while its own node is being read.
        self._anchors: dict[str, Node | None] = {}

    def read_document(self) -> Node:
        """Return the root of the file's only document. Empty documents are ignored."""
        root = Node(None, (1, 1))
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            node = self._read_node(next(self._events), 0)
            if not node.value:
                continue
            if root.value:
                message = "a second YAML document starts here. Keep one matrix to a file."
                self._errors.fail(_get_position(event), message)
            root = node
        return root

    def _resolve_alias(self, event: Any) -> Node:
        if node := self._anchors.get(event.anchor):
            return node
        if event.anchor in self._anchors:
            message = f'alias "*{event.anchor}" is inside its own anchor. Remove the cycle.'
        else:
            message = f'no anchor "&{event.anchor}" comes before this. Define it, or quote the text.'
        return self._errors.fail(_get_position(event), message)

    def _read_node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(event)
        node = Node(None, _get_position(event))
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            self._fill_scalar(node, event)
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = self._read_children(node, depth)
        else:
            self._fill_mapping(node, self._read_children(node, depth))
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self._mark_invalid(node, node.position, f'YAML reads "{event.tag}" as a tag. Put the value in quotes.')
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _mark_invalid(self, node: Node, position: Position, message: str) -> None:
        node.invalid = True
        self._errors.add_at(position, message)

    def _fill_scalar(self, node: Node, event: Any) -> None:
        node.value = None if not event.style and event.value in ("", "~") else event.value
        if event.style == ">" and not event.value:
            self._mark_invalid(node, node.position, QUOTE_RANGE)
        elif not event.style:
            for index in range(event.start_mark.line + 1, min(event.end_mark.line + 1, len(self._lines))):
                if self._lines[index].lstrip().startswith("- "):
                    message = "a stray indent joins this item to the text above. Align it with its neighbours."
                    self._mark_invalid(node, (index + 1, self._lines[index].index("-") + 1), message)

    def _read_children(self, parent: Node, depth: int) -> list[Node]:
        parent.height = 1
        self._check_limits(parent, depth, parent.position)
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            child = self._read_node(event, depth + 1)
            parent.size += child.size
            parent.height = max(parent.height, child.height + 1)
            self._check_limits(parent, depth, _get_position(event))
            children.append(child)
        return children

    def _check_limits(self, node: Node, depth: int, at: Position) -> None:
        if depth + node.height > MAX_DEPTH:
            self._errors.fail(at, f"this is nested {depth + node.height} deep, and the limit is {MAX_DEPTH}.")
        if node.size > MAX_NODES:
            self._errors.fail(at, f"aliases expand this to {node.size:,} nodes, and the limit is {MAX_NODES:,}.")

    def _fill_mapping(self, parent: Node, children: list[Node]) -> None:
        entries: dict[str, Node] = {}
        merged: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if isinstance(key.value, dict):
                self._mark_invalid(parent, parent.position, QUOTE_TEMPLATE)
            elif not isinstance(key.value, str):
                self._mark_invalid(parent, key.position, "a key must be text. Put it in quotes.")
            elif key.value == "<<":
                merged += value.value if isinstance(value.value, list) else [value]
            elif key.value in entries:
                first = parent.key_positions[key.value][0]
                self._errors.add_at(
                    key.position, f'repeated key "{key.value}", first on line {first}. Keep one of them.'
                )
            else:
                entries[key.value], parent.key_positions[key.value] = value, key.position
        parent.value = self._merge_mappings(parent, merged) | entries

    def _merge_mappings(self, parent: Node, merged: list[Node]) -> dict[str, Node]:
        """Return the entries that `<<` merges into a mapping. The first source of a key wins."""
        entries: dict[str, Node] = {}
        for source in merged:
            if not isinstance(source.value, dict):
                self._mark_invalid(parent, source.position, '"<<" merges mappings only. Give it an alias of one.')
                continue
            for name, value in source.value.items():
                entries.setdefault(name, value)
                parent.key_positions.setdefault(name, source.key_positions[name])
        return entries


def _get_position(event: Any) -> Position:
    return event.start_mark.line + 1, event.start_mark.column + 1


def _explain_encoding(error: yaml.reader.ReaderError, data: bytes) -> tuple[Position, str]:
    """Return the position and message for a file that is not valid text."""
    before = decode_text(data[: error.position]).split("\n")
    message = f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8, with no control characters."
    return (len(before), len(before[-1]) + 1), message


def _explain_syntax(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[Position, str]:
    """Return the position and message for a YAML syntax error."""
    mark = error.problem_mark or error.context_mark
    number, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    line = lines[number - 1] if number <= len(lines) else ""
    for nearby in (number - 1, number):
        if 0 < nearby <= len(lines) and re.match(r"[ -]*\xa0|[^:]*:\xa0", lines[nearby - 1]):
            message = "this line has no-break spaces, often from copying a web page. Retype its spaces."
            return (nearby, lines[nearby - 1].index("\xa0") + 1), message
    return (number, column), _guess_cause(error, line)


def _guess_cause(error: yaml.MarkedYAMLError, line: str) -> str:
    """Return a message for the most likely cause of a syntax error on this line."""
    problem, context = error.problem or "this is not YAML", error.context or ""
    if re.match(r"[ -]*\t", line) or "tab character" in problem:
        return "a tab indents this line, and YAML allows only spaces. Replace the tab with spaces."
    if "mapping values are not allowed" in problem:
        return 'unexpected ": ". If this line starts a key, its indent is off; otherwise put the value in quotes.'
    if re.match(r"""[^"']*\{\{""", line):
        return QUOTE_TEMPLATE
    if line.startswith("```"):
        return "this is a Markdown fence. Remove it, and the one that closes it."
    if "nesting depth" in problem:  # libyaml reads ahead, and so may reach its own limit before ours
        return f"this is nested over 1,000 deep, and the limit is {MAX_DEPTH}."
    if "unknown escape" in problem:
        return "YAML gives \\ a meaning inside double quotes. Put a regular expression in single quotes."
    if re.search(r"expected (key|'-'|<block end>|<document start>)", problem):
        return (
            f"{problem}. Check that this line's indent matches its neighbours', and that quotes enclose a whole value."
        )
    if re.search(r"[:,\[-] *>[=\d]", line):
        return QUOTE_RANGE
    opened = f", {context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    if "simple key" in context:
        return f'{problem}{opened}. Write "key: value" there, with a space after the colon, or check its indent.'
    return f"{problem}{opened}. Close what is open, or put text with special characters in quotes."
