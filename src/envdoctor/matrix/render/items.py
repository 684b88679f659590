"""Render the templates in one item of a recipe key, and convert the text to its type."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from envdoctor.matrix import scalars
from envdoctor.matrix.errors import KeyPath
from envdoctor.matrix.model import CELL_VARIABLE, NONE, UNSET, Overlay, Values
from envdoctor.matrix.recipe import MeasureSpec
from envdoctor.matrix.render.file_refs import FileResolver, read_requirement
from envdoctor.matrix.scalars import normalize_setting

_PLAIN_NAME = re.compile(r"(?<!\{)\{\{ *(?!(?:[Tt]rue|[Ff]alse|[Nn]one|self|not|cell)\b)([A-Za-z_]\w*) *\}\}", re.ASCII)
LISTS = frozenset({"apt", "conda", "pip", "pip_index", "setup", "ignore_crashes", "artifacts", "pass_env"})
MAPPINGS = frozenset({"files", "sources", "env", "machine", "vars", "measure"})
# The value of a name that cannot be known: a version yet to be discovered, or a `vars` entry that failed.
UNKNOWN = "\0"
# The size limit of each cache of rendered values.
MAX_CACHED = 4096
# An item's name (None outside a mapping) and its value (None if the item is left out).
ItemResult = tuple[str | None, Any]

# Where an entry may be a mapping, the part that plain text stands for.
_MAIN_PARTS = {"files": "path", "sources": "path", "measure": "match"}
_CONVERSIONS: dict[str, Callable[[str], Any]] = {
    "base": scalars.image,
    "platform": scalars.platform,
    "apt": scalars.apt_package,
    "python": scalars.python,
    "conda": scalars.conda_spec,
    "pip_wheels_only": scalars.boolean,
    "pip_isolation": scalars.boolean,
    "pip_index": scalars.index_url,
    "resolution": scalars.resolution,
    "as_of": scalars.timestamp,
    "setup_timeout": scalars.duration,
    "dockerfile": scalars.dockerfile,
    "pass_env": scalars.variable,
    "output": scalars.pattern,
    "junit": scalars.relative_path,
    "artifacts": scalars.relative_path,
    "timeout": scalars.duration,
    "build_timeout": scalars.duration,
    "memory": scalars.size,
    "network": scalars.boolean,
    "repeat": scalars.count,
    "trace": scalars.boolean,
}


class Template:
    """A recipe string. With `fragments` it is a Dockerfile, which may use statements and include files from there.

    One that only inserts names does not use Jinja, which is slow to import and to run.
    """

    def __init__(self, text: str, fragments: Path | None = None) -> None:
        self.text = text
        self._fragments = fragments
        # Literal text at the even indexes, names at the odd ones.
        self._pieces = _PLAIN_NAME.split(text)
        jinja_marker = "{" if fragments else "{{"
        self._is_plain = not any(jinja_marker in piece for piece in self._pieces[::2])

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that the result may depend on."""
        if self._is_plain:
            return frozenset(self._pieces[1::2])
        from envdoctor.matrix.render import jinja

        return jinja.find_names(self.text, self._fragments)

    def render(self, names: Mapping[str, str]) -> str:
        """Return the text with the values of `names` filled in."""
        if self._is_plain and names.keys() >= self.names:
            pieces = self._pieces.copy()
            pieces[1::2] = map(names.__getitem__, pieces[1::2])
            return "".join(pieces)
        from envdoctor.matrix.render import jinja

        return jinja.render(self.text, self._fragments, names)


@dataclass(eq=False)
class Item:
    """A scalar, an item of a list, or an entry of a mapping."""

    key: str
    # The axis that it comes from, or None for the shared recipe.
    axis: str | None
    place: KeyPath
    name: Template | None
    parts: dict[str, Template]
    resolver: FileResolver
    _cache: dict[tuple[str | None, ...], ItemResult] = field(default_factory=dict)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that the item's templates use."""
        templates = filter(None, [self.name, *self.parts.values()])
        return frozenset(name for template in templates for name in template.names)

    def evaluate(self, names: Values) -> ItemResult | None:
        """Return the item's name and value, or None if they depend on an unknown value. Raise ValueError if invalid.

        Results are cached, so that a requirements file is not read again for each cell.
        """
        if CELL_VARIABLE in self.names:
            return None if UNKNOWN in names.values() else self._render(names)
        used_values = tuple(map(names.get, self.names))
        if UNKNOWN in used_values:
            return None
        result = self._cache.get(used_values) or self._render(names)
        if len(self._cache) < MAX_CACHED:
            self._cache[used_values] = result
        return result

    def _render(self, names: Values) -> ItemResult:
        name = self.name.render(names) if self.name else None
        parts = {part: template.render(names) for part, template in self.parts.items()}
        if self.key in ("files", "sources"):
            if name is None and not parts["path"].strip():
                return None, None
            file = self.resolver.resolve_entry(parts, git_allowed=self.key == "sources")
            if name is None:
                name = self.resolver.base_name(parts["path"])
            return scalars.relative_path(name), file
        if self.key == "measure":
            tolerance = scalars.tolerance(parts["tolerance"]) if "tolerance" in parts else None
            return name, MeasureSpec(scalars.capturing_pattern(parts["match"]), tolerance)
        text = parts[""]
        if self.key == "env":
            return scalars.variable(name or ""), text
        if self.key == "machine":
            return name, UNSET if text in (NONE, UNSET) else normalize_setting(name or "", text)
        if self.key in LISTS and not text.strip():
            return None, None  # so that a template can leave an item out
        if self.key == "pip":
            return None, read_requirement(text, self.resolver)
        return name, _CONVERSIONS.get(self.key, str)(text)


def create_items(key: str, axis: str | None, overlay: Overlay, resolver: FileResolver) -> Iterator[Item]:
    """Yield the items that an overlay has under one recipe key."""
    raw = overlay.keys.get(key)
    place = (*overlay.place, key)
    main_part = _MAIN_PARTS.get(key, "")
    if isinstance(raw, str):
        template = Template(raw, resolver.folder if key == "dockerfile" else None)
        yield Item(key, axis, place, None, {"": template}, resolver)
    elif isinstance(raw, list):
        for index, text in enumerate(raw):
            yield Item(key, axis, (*place, index), None, {main_part: Template(text)}, resolver)
    elif raw:
        for name, entry in raw.items():
            texts = entry if isinstance(entry, dict) else {main_part: entry}
            parts = {part: Template(text) for part, text in texts.items()}
            yield Item(key, axis, (*place, name), Template(name), parts, resolver)
