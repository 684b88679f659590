"""Recipe strings as templates. Most only put in a name, and are spared Jinja's import and its time per cell."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

_PLAIN_NAME = re.compile(r"(?<!\{)\{\{ *(?!(?:[Tt]rue|[Ff]alse|[Nn]one|self|not|cell)\b)([A-Za-z_]\w*) *\}\}", re.ASCII)


class Template:
    def __init__(self, text: str, fragments: Path | None = None) -> None:
        """With `fragments` it is a Dockerfile: it has Jinja's statements, and may include files from there."""
        self.text = text
        self._fragments = fragments
        # Literal text and names by turns.
        self._pieces = _PLAIN_NAME.split(text)
        self._is_plain = not any(("{" if fragments else "{{") in piece for piece in self._pieces[::2])

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that the result may depend on."""
        if self._is_plain:
            return frozenset(self._pieces[1::2])
        from envdoctor.matrix.render import jinja

        return jinja.names_in(self.text, self._fragments)

    def render(self, names: Mapping[str, str]) -> str:
        if self._is_plain and names.keys() >= self.names:
            pieces = self._pieces.copy()
            pieces[1::2] = map(names.__getitem__, pieces[1::2])
            return "".join(pieces)
        from envdoctor.matrix.render import jinja

        return jinja.render(self.text, self._fragments, names)
