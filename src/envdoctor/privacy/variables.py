"""The rule for variables: a value may leave if it is known to be harmless, or if it is needed and no secret.

A secret in a shell command is replaced with a variable.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise, product

from envdoctor.privacy.redaction import (
    MASK,
    PASSWORD_WORD,
    TOKEN,
    clean_urls,
    is_secret_name,
    is_setting,
    is_switch,
    list_unknown_parameters,
    looks_random,
    register_secret,
    register_url,
    reveal,
)

# The settings of languages, compilers, loaders and well-known libraries.
_KNOWN_NAME = re.compile(
    r"(?:PYTHON|LC_|LD_|DYLD_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|NUMBA_|NPY_|MALLOC_|CUDA_|NCCL_|TF_CPP_|QT_|GLIBC_)\w*"
    r"|\w*(?:FLAGS|_PATH|SAN_OPTIONS)|PATH|CPATH|CC|CXX|FC|LANG|LANGUAGE|TZ|TERM|COLORTERM|DISPLAY|MPLBACKEND"
    r"|JAVA_HOME|NODE_ENV|NODE_OPTIONS|RUST_BACKTRACE|GODEBUG|OPENSSL_CONF|SSL_CERT_(?:FILE|DIR)|\w+_CA_BUNDLE"
    r"|PYTEST_ADDOPTS|DJANGO_SETTINGS_MODULE|KERAS_BACKEND|JAX_PLATFORMS|SETUPTOOLS_USE_DISTUTILS"
    r"|PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION|TESSDATA_PREFIX"
)
_SECRET_INSIDE = re.compile(rf"{PASSWORD_WORD}[=: ]\S|PRIVATE KEY|-----BEGIN", re.IGNORECASE)
_LOGIN = re.compile(r"[a-z]\w*:\w*[a-z]\w*", re.IGNORECASE)
# As env, export, Python and JSON print a variable.
_PRINTED_FORMS = ("{}={}", '{}="{}"', "{}='{}'", "{}: {}", "'{}': '{}'", '"{}": "{}"', "'{}', '{}'")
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


def may_show(name: str, value: str, *, needed: bool = False) -> bool:
    """Return whether an output may have a variable's value. It is `needed` if it is a cause, or the user named it."""
    if is_switch(value):
        return True
    if is_secret_name(name) or _SECRET_INSIDE.search(value) or clean_urls(value) != value:
        return False
    if re.search(TOKEN, value) or find_secrets(value):
        return False
    if _KNOWN_NAME.fullmatch(name) or is_setting(name, value):
        return True
    is_login = _LOGIN.fullmatch(value) and not re.search(r"MODEL|IMAGE", name)  # and not llama3:latest
    return needed and not (looks_random(value) or is_login)


def register_variables(
    variables: Mapping[str, str], *, needed: bool = False, shown: str = "", is_given: bool = True
) -> None:
    """Make `redact` hide the values that may not be shown, in case a repro prints them.

    `shown` is text that the answer has anyway, such as the names of packages. A value in it cannot be hidden.
    `is_given` is False for variables that the repro does not get.
    """
    for name, value in variables.items():
        if may_show(name, value, needed=needed) or _names_files(value):
            continue
        # As it is, and as Python and JSON escape it.
        texts = {value, repr(value)[1:-1], json.dumps(value)[1:-1]}
        for form, text in product(_PRINTED_FORMS, texts):
            register_secret(form.format(name, text), form.format(name, MASK))
        for url in re.findall(r"\w+://[^\s\[\]]+", value) if is_given else ():
            register_url(url)
        # Without its name, a word or a version cannot be told from the rest of a log.
        is_common = re.fullmatch(r"[A-Za-z]{,7}|[a-z]{,11}|v?\d{1,4}(\.\d+)*", value)
        if value not in shown and ((is_given and is_secret_name(name)) or not is_common):
            for part in (*texts, *value.splitlines(), *find_secrets(value.replace(";", " ")).values()):
                register_secret(part)


def reveal_variable(name: str, value: str) -> None:
    """Make `redact` show a value that has turned out to be needed, unless it is a secret."""
    if may_show(name, value, needed=True):
        for text in (value, *(form.format(name, value) for form in _PRINTED_FORMS)):
            reveal(text)


def _names_files(value: str) -> bool:
    """Return whether a value is a path of this machine, or a list of them. Stack traces and fixes have those too."""
    return any(os.path.exists(path) for path in value.split(os.pathsep) if len(path) > 1 and "/" in path[:2])  # noqa: PTH110 (Path.exists raises for a long text)


# They describe a login, a shell or an activated environment, and mean nothing on another machine.
_SESSION_NAME = re.compile(
    r"_|PATH|HOME|PWD|OLDPWD|SHLVL|SHELL|USER|LOGNAME|MAIL|HOSTNAME|TMPDIR|PS\d|PROMPT_COMMAND|LS_COLORS|LESS\w*"
    r"|BASH_\S*|VIRTUAL_ENV\w*|TMUX\w*|WINDOWID|TERM_\w+|MOTD_SHOWN"
    r"|(?:_?CONDA|_CE|_?MAMBA|SSH|XDG|DBUS|GNOME|VSCODE|ENVDOCTOR|DOCKER|SUDO|PIP|UV)_\w+|__\w+"
)
_PLAIN_TEXT = re.compile(r"[\w.,:;=/+ -]{0,500}", re.ASCII)


def split_variables(variables: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that trials may get, and the names of those whose values could be secrets."""
    plain = {}
    hidden = []
    for name, value in sorted(variables.items()):
        if _SESSION_NAME.fullmatch(name) or not is_plain_name(name):
            continue
        if _PLAIN_TEXT.fullmatch(value) and may_show(name, value, needed=True):
            plain[name] = value
        else:
            hidden.append(name)
    return plain, hidden


def is_plain_name(name: str) -> bool:
    """Return whether a shell can set a variable of this name, and the name holds no token."""
    return name.isascii() and name.isidentifier() and not looks_random(name)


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
