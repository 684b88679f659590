"""Fetch sources with the git command."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.packages.debug_log import log_command
from envdoctor.packages.outages import classify_failure, extract_error_line
from envdoctor.packages.secrets import redact
from envdoctor.util.fs import remove

COMMIT = re.compile(r"[0-9a-f]{40}")
_LIST_TIMEOUT_SECONDS = 60
_FETCH_TIMEOUT_SECONDS = 1800
# Ends git and its child processes when stdin closes, which happens even if envdoctor gets kill -9.
_GIT_UNTIL_STDIN_CLOSES = 'exec 3<&0 </dev/null; { read -r _ <&3; kill 0; } >/dev/null 2>&1 & exec git "$@" 3<&-'


def resolve_ref(remote: str, ref: str) -> str:
    """Return the commit that a tag or branch names on the remote."""
    listing = _run_git("ls-remote", "--", remote, ref, f"{ref}^{{}}", seconds=_LIST_TIMEOUT_SECONDS)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
        if name in commits:
            return commits[name]
    if not _run_git("ls-remote", "--", remote, seconds=_LIST_TIMEOUT_SECONDS):
        raise Unavailable(redact(f"{remote} lists no tag or branch at all, so it may be down"))
    raise Uninstallable(redact(f'{remote} has no tag or branch "{ref}"; a commit needs all its 40 digits'))


def check_out(remote: str, commit: str, folder: Path) -> None:
    """Write the files of a commit to `folder`, without .git, which could carry credentials into an image."""
    _run_git("init", "--quiet", str(folder))
    inside = ("-C", str(folder), "-c", "core.autocrlf=false")
    _run_git(*inside, "remote", "add", "origin", "--", remote)
    _run_git(*inside, "fetch", "--quiet", "--depth=1", "origin", "--", commit)
    _run_git(*inside, "checkout", "--quiet", "FETCH_HEAD")
    _run_git(*inside, "submodule", "update", "--quiet", "--init", "--recursive", "--depth=1")
    for record in list(folder.rglob(".git")):
        remove(record)


def _run_git(*arguments: str, seconds: int = _FETCH_TIMEOUT_SECONDS) -> str:
    """Run git and return its output."""
    if not shutil.which("git"):
        raise Unavailable("a git source needs the git command, which is not installed")
    log_command(["git", *arguments])
    read_end, write_end = os.pipe()
    try:
        process = subprocess.run(
            ["sh", "-c", _GIT_UNTIL_STDIN_CLOSES, "git", *arguments],
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=read_end,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"the git remote did not answer within {seconds} s") from None
    finally:
        os.close(read_end)
        os.close(write_end)
    if process.returncode:
        error_type = Uninstallable if "not our ref" in process.stderr else Unavailable
        reason = extract_error_line(process.stderr, max(process.stderr.find("fatal:"), 0))
        raise classify_failure(process.stderr, error_type(f"git: {reason}"))
    return process.stdout
