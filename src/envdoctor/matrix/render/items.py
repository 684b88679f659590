"""One overlay's part of one recipe key: render its templates and convert what they give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from envdoctor.matrix import scalars
from envdoctor.matrix.errors import KeyPath
from envdoctor.matrix.model import CELL_VARIABLE, Overlay, Values
from envdoctor.matrix.render.file_refs import FileResolver
from envdoctor.matrix.render.requirements import read_requirement
from envdoctor.matrix.render.templates import Template

LISTS = frozenset({"apt", "conda", "pip", "pip_index", "setup", "ignore_crashes"})
MAPPINGS = frozenset({"files", "sources", "env", "vars"})
# The value of a name that cannot be known: a version yet to be discovered, or a `vars` entry that failed.
UNKNOWN = "\0"
MAX_REMEMBERED = 4096

_CONVERSIONS: dict[str, Callable[[str], Any]] = {
    "base": scalars.image,
    "platform": scalars.platform,
    "apt": scalars.apt_package,
    "python": scalars.python,
    "conda": scalars.conda_spec,
    "pip_wheels_only": scalars.boolean,
    "pip_isolation": scalars.boolean,
    "pip_index": scalars.index_url,
    "as_of": scalars.timestamp,
    "setup_timeout": scalars.duration,
    "dockerfile": scalars.dockerfile,
    "output": scalars.pattern,
    "timeout": scalars.duration,
    "build_timeout": scalars.duration,
    "memory": scalars.size,
    "network": scalars.boolean,
    "repeat": scalars.count,
    "trace": scalars.boolean,
}


@dataclass(eq=False)
class Item:
    """A scalar, an item of a list, or an entry of a mapping."""

    key: str
    place: KeyPath
    name: Template | None
    parts: dict[str, Template]
    references: FileResolver
    # What it evaluates to in every cell, once that is known.
    constant: tuple[str | None, Any] | None = None
    _remembered: dict[tuple[str | None, ...], tuple[str | None, Any]] = field(default_factory=dict)

    @property
    def templates(self) -> list[Template]:
        return [*self.parts.values(), *([self.name] if self.name else [])]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for template in self.templates for name in template.names)

    def evaluate(self, names: Values) -> tuple[str | None, Any] | None:
        """Its name within a mapping and its value, or None when they rest on an unknown name. Raises ValueError."""
        if CELL_VARIABLE in self.names:
            return None if UNKNOWN in names.values() else self._rendered(names)
        mix = tuple(map(names.get, self.names))
        if found := self._remembered.get(mix):
            return found
        if UNKNOWN in mix:
            return None
        found = self._rendered(names)
        if not mix:
            self.constant = found
        if len(self._remembered) < MAX_REMEMBERED:
            self._remembered[mix] = found
        return found

    def _rendered(self, names: Values) -> tuple[str | None, Any]:
        name = self.name.render(names) if self.name else None
        parts = {part: template.render(names) for part, template in self.parts.items()}
        if self.key in ("files", "sources"):
            if name is None and not parts["path"].strip():
                return None, None
            file = self.references.file(parts, git_allowed=self.key == "sources")
            return scalars.relative_path(self.references.last_name(parts["path"]) if name is None else name), file
        text = parts[""]
        if self.key == "env":
            return scalars.variable(name or ""), text
        if self.key in LISTS and not text.strip():
            return None, None  # so that a template can leave an item out
        if self.key == "pip":
            return None, read_requirement(text, self.references)
        return name, _CONVERSIONS.get(self.key, str)(text)


def items_of(key: str, overlay: Overlay, references: FileResolver) -> Iterator[Item]:
    typed = overlay.keys.get(key)
    place = (*overlay.place, key)
    main_part = "path" if key in ("files", "sources") else ""
    if isinstance(typed, str):
        template = Template(typed, references.folder if key == "dockerfile" else None)
        yield Item(key, place, None, {"": template}, references)
    elif isinstance(typed, list):
        for index, text in enumerate(typed):
            yield Item(key, (*place, index), None, {main_part: Template(text)}, references)
    elif typed:
        for name, entry in typed.items():
            texts = entry if isinstance(entry, dict) else {main_part: entry}
            parts = {part: Template(text) for part, text in texts.items()}
            yield Item(key, (*place, name), Template(name), parts, references)
