"""Find the secrets in a shell command, and replace them with variables."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

from envdoctor.privacy.urls import clean_urls, list_unknown_parameters
from envdoctor.privacy.words import MASK, PASSWORD_WORD, TOKEN, is_secret_name, is_setting, looks_random

_NAME = rf"[\w-]{{0,60}}{PASSWORD_WORD}"
_OPTION = re.compile(rf"(?!--no-)--?({_NAME}|auth)", re.IGNORECASE)
_NAMED_VALUES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"^-{{0,2}}({_NAME}|(?-i:[A-Z][A-Z\d_]*))=(.+)",  # --password=X, or a variable
        rf"[ ;]({_NAME})=([^\s;\"'()]+)(?=[ ;]|$)",  # in a connection string
        rf"^({_NAME}|cookie): *(?:(?:bearer|basic|token) )?(\S+)$",  # an HTTP header
        rf"""\b({_NAME})["']? ?[=:] ?["']([^"']+)["']""",  # a literal in a program
    )
]
_TOKEN = re.compile(rf"(?:[A-Za-z]+[_-]){{0,3}}{TOKEN}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\]+|.""", re.DOTALL)


@lru_cache(maxsize=256)
def find_secrets(command: str) -> Mapping[str, str]:
    """Return the secrets in a command, each under a name for a variable: `--api-key X` gives API_KEY."""
    secrets: dict[str, str] = {}
    for name, value in _scan(command):
        # What starts like this is a variable, another option or a placeholder.
        is_no_value = re.match(r"[$`<[{]|-(?!p.)", value) or is_setting("", value)
        if not (is_no_value or value in secrets.values()):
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
        yield from _scan_word(word, before, command)
        if program.endswith("sh") and before.endswith("c") and word != command:  # as in sh -c
            yield from _scan(word)


def _scan_word(word: str, before: str, command: str) -> Iterator[tuple[str, str]]:
    option = _OPTION.fullmatch(before)
    if option and is_secret_name(option[1]) and word.strip(";&|()<>"):
        yield option[1], word
    elif before in ("-u", "--user") and re.fullmatch(r"[^:/]+:(?!:|\d+$).+", word):  # as for curl
        yield "PASSWORD", word.partition(":")[2]
    elif re.fullmatch(r"-p[^:]+", word) and (looks_random(word) or re.search(r"mysql|mariadb|-uroot", command)):
        yield "PASSWORD", word
    elif _TOKEN.fullmatch(word.rpartition("=")[2]):
        yield word.rpartition("=")[0] or "SECRET", word.rpartition("=")[2]
    for pattern in _NAMED_VALUES:
        yield from ((name, value) for name, value in pattern.findall(word) if is_secret_name(name))
    for url in re.findall(r"https?://[^\s\"']+", word):
        for name, value in list_unknown_parameters(url):
            if name + MASK in clean_urls(url):
                yield "URL_" + re.sub(r"\W", "", name, flags=re.ASCII), value
