"""Fetch sources with the git command."""

import logging
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from envdoctor.errors import EnvdoctorError, Unavailable, Uninstallable
from envdoctor.packages import network, network_settings
from envdoctor.packages.outages import classify_failure, explain_outage, extract_error_line
from envdoctor.packages.programs import log_command, run_program
from envdoctor.privacy.files import read_git_variables
from envdoctor.privacy.redaction import redact
from envdoctor.util.fs import remove

log = logging.getLogger(__name__)

COMMIT = re.compile(r"[0-9a-f]{40}")
_SHORT_COMMIT = re.compile(r"[0-9a-fA-F]{4,40}")
# A server may say little for minutes while it packs a large repository.
_STALL_VARIABLES = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}
_NEEDS_LOGIN = re.compile(
    r"could not read (Username|Password)|Authentication failed|Permission denied \(|Host key verif"
)
_LOGIN_ADVICE = (
    "git cannot ask for a password or about a host key here. Check the address, and set up an ssh agent or a "
    "credential helper until `git ls-remote` on it asks nothing."
)
# Ends git and its child processes when stdin closes, which happens even if envdoctor gets kill -9.
_GIT_UNTIL_STDIN_CLOSES = 'exec 3<&0 </dev/null; { read -r _ <&3; kill 0; } >/dev/null 2>&1 & exec git "$@" 3<&-'


def is_local(remote: str) -> bool:
    """Return whether a repository is on this machine."""
    return remote.startswith(("/", "file:"))


def resolve_ref(remote: str, ref: str) -> str:
    """Return the commit that a tag, a branch or a short id names on the remote."""
    listing = run_git("ls-remote", "--", remote, ref, f"{ref}^{{}}", seconds=network.SILENCE_SECONDS)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
        if name in commits:
            return commits[name]
    if not run_git("ls-remote", "--", remote, seconds=network.SILENCE_SECONDS):
        raise Unavailable(redact(f"{remote} lists no tag or branch at all, so it may be down"))
    if _SHORT_COMMIT.fullmatch(ref):
        with clone_history(remote) as clone:
            if commit := find_commit(clone, ref):
                return commit
    raise Uninstallable(redact(f'{remote} has no tag or branch "{ref}", and no single commit by that id'))


@contextmanager
def clone_history(remote: str) -> Iterator[str]:
    """Yield the folder of a temporary clone. It has every commit, and downloads or copies few files, if any."""
    options = ("--mirror", "--shared") if remote.startswith("/") else ("--bare", "--filter=tree:0")
    with tempfile.TemporaryDirectory(prefix="envdoctor-git-") as folder:
        run_git("clone", "--quiet", *options, "--", remote, folder)
        yield folder


def find_commit(clone: str, name: str) -> str | None:
    """Return the id of the commit that a name stands for, or None if there is none or there are several."""
    listing = run_git("-C", clone, "rev-list", "--ignore-missing", "-1", "--end-of-options", f"{name}^{{commit}}", "--")
    return listing.strip() or None


def check_out(remote: str, commit: str, folder: Path, *, submodules: bool = True) -> None:
    """Write the files of a commit to `folder`, without .git, which could carry credentials into an image."""
    run_git("init", "--quiet", str(folder))
    inside = ("-C", str(folder), "-c", "core.autocrlf=false")
    run_git(*inside, "remote", "add", "origin", "--", remote)
    run_git(*inside, "fetch", "--quiet", "--depth=1", "origin", "--", commit)
    run_git(*inside, "checkout", "--quiet", "FETCH_HEAD")
    if submodules and (folder / ".gitmodules").exists():
        try:
            run_git(*inside, "submodule", "update", "--quiet", "--init", "--recursive", "--depth=1")
        except (Unavailable, Uninstallable) as error:
            # Going on without it could turn a missing folder into a failing repro.
            advice = "A submodule cannot be fetched. If none is needed, add `submodules: false` to the source."
            raise Unavailable(f"{advice} {error}", error.log) from None
    for record in list(folder.rglob(".git")):
        remove(record)


def run_git(*arguments: str, seconds: float = math.inf) -> str:
    """Run git and return its output. It has `seconds`, but no longer than a download."""
    if not shutil.which("git"):
        raise Unavailable("a git source needs the git command, which is not installed")
    log_command(["git", *arguments])
    variables = _STALL_VARIABLES | read_git_variables() | _network_variables()
    read_end, write_end = os.pipe()
    try:
        process = subprocess.run(
            ["sh", "-c", _GIT_UNTIL_STDIN_CLOSES, "git", *arguments],
            env=variables | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=read_end,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=min(seconds, network.download_seconds()),
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        if seconds < network.download_seconds():
            raise explain_outage(
                f"the git remote timed out after {seconds} s. Check its address, or try later."
            ) from None
        raise network.slow_download_error("The git remote's answer") from None
    finally:
        os.close(read_end)
        os.close(write_end)
    if process.returncode:
        error_type = Uninstallable if "not our ref" in process.stderr else Unavailable
        reason = extract_error_line(process.stderr, max(process.stderr.find("fatal:"), 0))
        if _NEEDS_LOGIN.search(process.stderr):
            raise Unavailable(redact(f"{_LOGIN_ADVICE} Details: {reason}"), redact(process.stderr))
        raise classify_failure(process.stderr, error_type(f"git: {reason}"))
    return process.stdout


def _network_variables() -> dict[str, str]:
    """Return the user's proxies and certificates. git finds the system's by itself, and its own settings come first."""
    variables = network_settings.proxy_variables()
    if network_settings.list_certificate_settings() and not _has_own_certificates():
        variables["GIT_SSL_CAINFO"] = str(network_settings.find_ca_bundle())
    return variables


@cache
def _has_own_certificates() -> bool:
    command = ["git", "config", "--get-regexp", r"^http\.(.*\.)?sslcainfo$"]
    advice = "Check the files that your git configuration includes."
    return bool(run_program(command, network.SILENCE_SECONDS, advice, name="git config", cwd="/").stdout)


def list_commits(remote: str, commit_range: str | None) -> dict[str, str]:
    """Return the subject of each commit in `OLD..NEW`, by id: first parents only, oldest first, with both ends."""
    old, _, new = (commit_range or "..").partition("..")
    with clone_history(remote) as clone:

        def find_end(name: str) -> str:
            commit = find_commit(clone, name)
            if not commit:
                raise EnvdoctorError(
                    redact(f'{remote} has no tag or branch "{name}", and no single commit by that id.')
                )
            return commit

        def read_log(*arguments: str) -> dict[str, str]:
            listing = run_git("-C", clone, "log", "--no-show-signature", "--format=%H %s", "-z", *arguments, "--")
            return {entry[:40]: entry[41:] for entry in listing.split("\0") if entry}

        last = find_end(new or "HEAD")
        if not old:
            return read_log("--first-parent", "--reverse", last)
        first = find_end(old)
        later = read_log("--first-parent", "--reverse", f"{first}..{last}")
        if not later and first != last:
            raise EnvdoctorError(f'"{new or "HEAD"}" is older than "{old}". Write the older end first.')
        if later and find_commit(clone, f"{next(iter(later))}~") != first:
            log.warning(
                "%s is not on the main line of %s, so the first step spans several commits.", old, new or "HEAD"
            )
        return read_log("--max-count=1", first) | later
