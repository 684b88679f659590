"""One overlay's part of one recipe key: render its templates and convert what they give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envdoctor.matrix import scalars
from envdoctor.matrix.model import Overlay, Values
from envdoctor.matrix.problems import Place
from envdoctor.matrix.references import References
from envdoctor.matrix.requirements import read_requirement
from envdoctor.matrix.templates import Template

LISTS = frozenset({"apt", "conda", "pip", "pip_index", "setup", "ignore_crashes"})
MAPPINGS = frozenset({"files", "sources", "env", "vars"})

_CONVERSIONS: dict[str, Callable[[str], Any]] = {
    "base": scalars.image,
    "platform": scalars.platform,
    "apt": scalars.apt_package,
    "python": scalars.python,
    "conda": scalars.conda_spec,
    "pip_wheels_only": scalars.switch,
    "pip_isolation": scalars.switch,
    "pip_index": scalars.index_url,
    "as_of": scalars.moment,
    "setup_timeout": scalars.duration,
    "output": scalars.pattern,
    "timeout": scalars.duration,
    "build_timeout": scalars.duration,
    "memory": scalars.size,
    "network": scalars.switch,
    "repeat": scalars.count,
    "trace": scalars.switch,
}


@dataclass
class Item:
    """A scalar, an item of a list, or an entry of a mapping."""

    key: str
    place: Place
    name: Template | None
    parts: dict[str, Template]
    references: References

    @cached_property
    def names(self) -> frozenset[str]:
        templates = [*self.parts.values(), *([self.name] if self.name else [])]
        return frozenset(name for template in templates for name in template.names)

    def evaluate(self, names: Values) -> tuple[str | None, Any]:
        """Its name within a mapping, and its value. Raises ValueError."""
        return self._rendered(names) if self.names else self._constant

    @cached_property
    def _constant(self) -> tuple[str | None, Any]:
        return self._rendered({})

    def _rendered(self, names: Values) -> tuple[str | None, Any]:
        name = self.name.render(names) if self.name else None
        parts = {part: template.render(names) for part, template in self.parts.items()}
        if self.key in ("files", "sources"):
            file = self.references.file(parts, git_allowed=self.key == "sources")
            return scalars.inner_name(self.references.last_name(parts["path"]) if name is None else name), file
        text = parts[""]
        if self.key == "env":
            return scalars.variable(name or ""), text
        if self.key == "pip":
            return None, read_requirement(text, self.references)
        if self.key in LISTS and not text.strip():
            return None, None  # so that a template can leave an item out
        return name, _CONVERSIONS.get(self.key, str)(text)


def items_of(key: str, overlay: Overlay, references: References) -> Iterator[Item]:
    typed = overlay.keys.get(key)
    place = (*overlay.place, key)
    if isinstance(typed, str):
        template = Template(typed, references.folder if key == "dockerfile" else None)
        yield Item(key, place, None, {"": template}, references)
    elif isinstance(typed, list):
        for index, text in enumerate(typed):
            yield Item(key, (*place, index), None, {"": Template(text)}, references)
    elif typed:
        for name, entry in typed.items():
            parts = {part: Template(text) for part, text in (entry if isinstance(entry, dict) else {"": entry}).items()}
            yield Item(key, (*place, name), Template(name) if isinstance(name, str) else None, parts, references)
