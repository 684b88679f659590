"""Render recipe strings. Those that only insert names do not use Jinja, which is slow to import and to run."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

_PLAIN_NAME = re.compile(r"(?<!\{)\{\{ *(?!(?:[Tt]rue|[Ff]alse|[Nn]one|self|not|cell)\b)([A-Za-z_]\w*) *\}\}", re.ASCII)


class Template:
    """A recipe string. With `fragments` it is a Dockerfile, which may use statements and include files from there."""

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
