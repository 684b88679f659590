"""Demangle the names of Rust functions, without their generic arguments."""

import re
from contextlib import suppress

_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_BASIC_TYPES = dict(
    zip(
        "abcdefhijlmnostuvxyzp",
        "i8 bool char f64 str f32 u8 isize usize i32 u32 i128 u128 i16 u16 () ... i64 u64 ! _".split(),  # noqa: SIM905
        strict=True,
    )
)
# Back references can make a short name very long.
_MAX_STEPS = 5000


def demangle_rust(name: str) -> str:
    """Return the path of a Rust function. Any other name, and one that cannot be read, is returned as it is."""
    if re.match("_R[NI]", name):
        with suppress(ValueError, RecursionError):
            return _Reader(name[2:]).read_path()
    # The older scheme is that of C++, which the supervisor has undone, with escapes and a hash added.
    legacy = re.fullmatch(r"(.+)::h[0-9a-f]{16}(?:[. ].*)?", name)
    if not legacy:
        return name
    path = re.sub(r"(^|::)_\$", r"\1$", legacy[1]).replace("..", "::")
    path = re.sub(r"\$u([0-9a-f]{2})\$", lambda escape: chr(int(escape[1], 16)), path)
    path = re.sub(r"\$([A-Z]{1,2})\$", lambda escape: _ESCAPES.get(escape[1], escape[0]), path)
    return path.replace("{{closure}}", "{closure}")


class _Reader:
    """Reads the "v0" scheme of Rust's RFC 2603. It raises ValueError for what it does not know."""

    def __init__(self, text: str) -> None:
        self._text, self._position, self._steps = text, 0, 0

    def read_path(self) -> str:
        """Read a path or a type, which share their grammar."""
        tag = self._take(".")
        if tag == "C":
            return self._read_identifier()
        if tag == "N":
            namespace, parent, name = self._take("."), self.read_path(), self._read_identifier()
            name = "{closure}" if namespace == "C" else name
            return f"{parent}::{name}" if name else parent
        if tag in "MXY":
            if tag != "Y":
                self._take(r"(?:s[0-9a-zA-Z]*_)?")
                self.read_path()
            own = self.read_path()
            return own if tag == "M" else f"<{own} as {self.read_path()}>"
        if tag == "I":
            path = self.read_path()
            self._read_list()
            return path
        if tag == "B":
            return self._follow_reference()
        return self._read_type(tag)

    def _read_type(self, tag: str) -> str:
        if tag in _BASIC_TYPES:
            return _BASIC_TYPES[tag]
        if tag in "RQPO":
            self._take(r"(?:L[0-9a-zA-Z]*_)?")
            return self.read_path()
        if tag in "AS":
            item = self.read_path()
            if tag == "A":
                self._skip_constant()
            return f"[{item}]"
        if tag == "T":
            return f"({', '.join(self._read_list())})"
        if tag == "F":
            self._take(r"(?:G[0-9a-zA-Z]*_)?U?(?:KC)?")
            self._read_list()
            self.read_path()
            return "fn"
        if tag == "D":
            self._take(r"(?:G[0-9a-zA-Z]*_)?")
            traits = self._read_list()
            self._take(r"L[0-9a-zA-Z]*_")
            return "".join(traits[:1])
        raise ValueError(tag)

    def _read_list(self) -> list[str]:
        items = []
        while not self._take("E?"):
            if self._take("K?"):
                self._skip_constant()
            elif self._take(r"(?:p(?=\d))?"):  # a trait's associated type
                self._read_identifier()
            elif not self._take(r"(?:L[0-9a-zA-Z]*_)?"):
                items.append(self.read_path())
        return items

    def _skip_constant(self) -> None:
        self._take(r"p|B[0-9a-zA-Z]*_|[a-z]n?[0-9a-f]*_")

    def _follow_reference(self) -> str:
        digits = self._take(r"[0-9a-zA-Z]*_")[:-1]
        target = 0
        for digit in digits:
            target = target * len(_DIGITS) + _DIGITS.index(digit)
        resume, self._position = self._position, target + bool(digits)
        path = self.read_path()
        self._position = resume
        return path

    def _read_identifier(self) -> str:
        self._take(r"(?:s[0-9a-zA-Z]*_)?")
        length = int(self._take(r"0|[1-9]\d{0,3}"))
        self._take("_?")
        return self._take(f".{{{length}}}")

    def _take(self, pattern: str) -> str:
        match = re.compile(pattern).match(self._text, min(self._position, len(self._text)))
        self._steps += 1
        if not match or self._steps > _MAX_STEPS:
            raise ValueError(pattern)
        self._position = match.end()
        return match[0]
