"""Find the secrets in a shell command, and replace them with variables."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

from envdoctor.privacy.words import PASSWORD_WORD, is_setting

_NAME = rf"[\w-]{{0,60}}{PASSWORD_WORD}"
_OPTION = re.compile(rf"(?!--no-)--?({_NAME})", re.IGNORECASE)
_NAMED_VALUES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^-{{0,2}}({_NAME})=(.+)",  # --password=X
        rf"^({_NAME}): *(?:(?:bearer|basic|token) )?(\S+)$",  # an HTTP header
        rf"""\b({_NAME})["']? ?[=:] ?["']([^"']+)["']""",  # a literal in a program
    )
]
# A long word with digits and both cases, which only a machine would choose.
_TOKEN = re.compile(r"(?:[A-Za-z]+[_-]){0,3}(?=\w*\d\w*\d\w*\d)(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z0-9]{24,}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\]+|.""", re.DOTALL)


@lru_cache(maxsize=256)
def find_secrets(command: str) -> Mapping[str, str]:
    """Return the secrets in a command, each under a name for a variable: `--api-key X` gives API_KEY."""
    secrets: dict[str, str] = {}
    for name, value in _scan(command):
        # What starts like this is a variable, another option or a placeholder.
        if not (value.startswith(("$", "`", "-", "<", "[", "{")) or is_setting("", value) or value in secrets.values()):
            name = name.strip("-").replace("-", "_").upper()
            secrets[f"{name}_{len(secrets) + 1}" if name in secrets or name == "PWD" else name] = value
    return secrets


def refer_to_variables(command: str, secrets: Mapping[str, str]) -> str:
    """Return a command that reads each secret from its variable, and otherwise does the same."""
    for name, value in secrets.items():
        command = command.replace(shlex.quote(value), f'"${name}"') if "'" in value else command
        pattern = re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])")
        parts = []
        for part in _QUOTED.findall(command):
            reference = {"'": f"""'"${name}"'""", '"': f"${{{name}}}"}.get(part[0], f'"${name}"')
            parts.append(pattern.sub(reference, part))
        command = "".join(parts)
    return command


def _scan(command: str) -> Iterator[tuple[str, str]]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:  # a quote that is not closed
        words = command.split()
    for (program, before), word in zip(pairwise(["", "", *words]), words, strict=False):
        option = _OPTION.fullmatch(before)
        if option and word.strip(";&|()<>"):
            yield option[1], word
        elif _TOKEN.fullmatch(word.rpartition("=")[2]):
            yield word.rpartition("=")[0] or "SECRET", word.rpartition("=")[2]
        for pattern in _NAMED_VALUES:
            yield from pattern.findall(word)
        if program.endswith("sh") and before.endswith("c") and word != command:  # as in sh -c
            yield from _scan(word)
