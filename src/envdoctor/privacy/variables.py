"""The rule for variables: a value may leave if it is known to be harmless, or if it is needed and no secret."""

import os
import re
from collections.abc import Mapping

from envdoctor.privacy.redaction import LONG_SECRET, register_secret, reveal
from envdoctor.privacy.urls import clean_urls
from envdoctor.privacy.words import MASK, PASSWORD_WORD, is_secret_name, is_setting, is_switch, looks_random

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


def may_show(name: str, value: str, *, needed: bool = False) -> bool:
    """Return whether an output may have a variable's value. It is `needed` if it is a cause, or the user named it."""
    if is_switch(value):
        return True
    if is_secret_name(name) or _SECRET_INSIDE.search(value) or clean_urls(value) != value:
        return False
    if _KNOWN_NAME.fullmatch(name) or is_setting(name, value):
        return True
    return needed and not (looks_random(value) or _LOGIN.fullmatch(value))


def register_variables(variables: Mapping[str, str], *, needed: bool = False, shown: str = "") -> None:
    """Make `redact` hide the values that may not be shown, in case a repro prints them.

    `shown` is text that the answer has anyway, such as the names of packages. A value in it cannot be hidden.
    """
    for name, value in variables.items():
        if may_show(name, value, needed=needed) or _names_files(value):
            continue
        for form in _PRINTED_FORMS:
            register_secret(form.format(name, value), form.format(name, MASK))
        # Without its name, a short word or a version cannot be told from the rest of a log.
        is_common = re.fullmatch(rf"[A-Za-z]{{,{LONG_SECRET - 1}}}|v?\d{{1,4}}(\.\d+)*", value)
        if value not in shown and (is_secret_name(name) or not is_common):
            for line in (value, *value.splitlines()):
                register_secret(line)


def reveal_variable(name: str, value: str) -> None:
    """Make `redact` show a value that has turned out to be needed, unless it is a secret."""
    if may_show(name, value, needed=True):
        for text in (value, *(form.format(name, value) for form in _PRINTED_FORMS)):
            reveal(text)


def _names_files(value: str) -> bool:
    """Return whether a value is a path of this machine, or a list of them. Stack traces and fixes have those too."""
    return any(os.path.exists(path) for path in value.split(os.pathsep) if len(path) > 1 and "/" in path[:2])  # noqa: PTH110 (Path.exists raises for a long text)
