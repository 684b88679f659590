"""Decide whether a script of the recipe failed for its own reasons, or because something that it fetches is down."""

import re
from functools import partial

from msgspec.structs import replace

from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.network import fetch
from envdoctor.packages.outages import classify_failure, explain_outage
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.packages.pip.settings import as_url
from envdoctor.privacy.redaction import redact

# Names the command that ended the script, because `curl -s` and `wget -q` fail without a word.
# It is one line, so that bash's line numbers stay right.
PRELUDE = (
    "trap '{ code=$?; set +x; } 2>/dev/null; "
    """((code == 0)) || echo "envdoctor: exit code $code from: ${BASH_COMMAND%% *}" >&2' EXIT; """
)
_LAST_COMMAND = re.compile(r"envdoctor: exit code (\d+) from: (?:\S*/)?(.*)\n?")
_DOWNLOADER = re.compile(r"\b(curl|wget)\b")
# Exit codes for wrong usage, and for a local file that cannot be read or written.
_OWN_MISTAKES = {"curl": {1, 2, 3, 23, 26, 37, 126, 127}, "wget": {1, 2, 3, 126, 127}}
# In a pipeline, another command is named for these exit codes.
_NETWORK_CODES = {"curl": {6, 7, 18, 22, 28, 35, 52, 56, 60, 97}, "wget": {4, 5, 8}}
# The words of a failure that `curl -s` or `wget -q` keeps to itself.
_MEANINGS = {
    ("curl", 5): "could not resolve the proxy",
    ("curl", 7): "could not connect",
    ("curl", 60): "certificate verification failed",
    ("wget", 4): "the connection failed",
    ("wget", 5): "wget does not trust the server",
}
_NOT_FOUND = re.compile(r"(returned error:|ERROR) 4(04|10)\b")
# What tar, unzip, a checksum or a shell says when it gets a web page, or half a file.
_BAD_DOWNLOAD = re.compile(
    r"not in gzip format|(?<!syntax error: )unexpected end of (file|input)|Unexpected EOF in"
    r"|does not look like a tar archive|File format not recognized|not a bzip2 file"
    r"|End-of-central-directory|did NOT match|<!doctype|<html",
    re.IGNORECASE,
)
_TAIL_CHARACTERS = 4000
_USES_PIP = re.compile(r"\b(pip3?|uv)\b|No matching distribution")
_OWN_INDEX = re.compile(r"\s(-i|--index-url|--extra-index-url)[ =][\"']?(https?://[^\s\"'$;]+)(?![^\s\"';])")
_NPM_NOT_FOUND = re.compile(r"404 .*GET (https?://\S+)/[^/\s]+")


def classify_script_failure(title: str, script: str, spec: EnvironmentSpec | None, output: str) -> SetupError:
    """Return the error for a failed script. With `spec`, the indexes of that environment are asked as well."""
    own_output = _LAST_COMMAND.sub("", output)
    reason = summarize_build_log(own_output) if own_output.strip() else "it printed nothing"
    refusal = Uninstallable(f"{title} failed: {reason}")
    return classify_failure(output, refusal, partial(_confirm_refusal, refusal, script, spec, output))


def _confirm_refusal(refusal: SetupError, script: str, spec: EnvironmentSpec | None, output: str) -> None:
    try:
        _check_downloads(script, output)
        _check_npm_registry(output)
        if spec and (spec.python or _USES_PIP.search(f"{script}\n{output}")):
            _check_pip_indexes(script, spec, output)
    except Unavailable as outage:
        raise Unavailable(f"{outage}. {refusal}") from None


def _check_downloads(script: str, output: str) -> None:
    """Raise Unavailable if curl or wget failed, or fetched something that could not be used."""
    if _NOT_FOUND.search(output):
        return
    downloaders = _DOWNLOADER.findall(script)
    for code, program in _LAST_COMMAND.findall(output):
        failed_itself = program in _OWN_MISTAKES and int(code) not in _OWN_MISTAKES[program]
        if failed_itself or any(int(code) in _NETWORK_CODES[name] for name in downloaders):
            meaning = _MEANINGS.get((program, int(code)))
            raise explain_outage(f"a download failed with exit code {code}" + (f": {meaning}" if meaning else ""))
    if downloaders and _BAD_DOWNLOAD.search(output[-_TAIL_CHARACTERS:]):
        raise Unavailable("a download is incomplete, or is not the file that was asked for")


def _check_npm_registry(output: str) -> None:
    """Raise Unavailable if npm got "not found" from a server that is not a working registry."""
    missing = _NPM_NOT_FOUND.search(output)
    if not missing or "npm" not in output or "***" in missing[1]:
        return
    registry = re.sub(r"(/@[^/]+)?/[^/]+/-$", "", missing[1])  # a tarball is under its package
    for path in ("npm/latest", "-/ping"):
        response = fetch(f"{registry}/{path}", allowed=(401, 403, 404))
        # npm's credentials are not sent, so a private registry asks for them.
        if response.status_code in (401, 403) or (response.ok and response.text.lstrip().startswith("{")):
            return
    raise Unavailable(redact(f"{registry} does not answer as an npm registry"))


def _check_pip_indexes(script: str, spec: EnvironmentSpec, output: str) -> None:
    from envdoctor.packages.pip.index import check_pip_saw_releases, confirm_refusal  # slow to import

    indexes = read_environment_indexes(spec)
    for flag, url in _OWN_INDEX.findall(script):
        if flag == "--extra-index-url":
            indexes = replace(indexes, extra=(*indexes.extra, as_url(url)))
        elif _USES_PIP.search(script):
            indexes = replace(indexes, default=as_url(url))
    confirm_refusal(indexes, spec.pip.named, output)
    if not re.search(r"no.index|(only|no).binary", script, re.IGNORECASE):
        check_pip_saw_releases(indexes, output)
