import os
import re
import shutil
import subprocess
from pathlib import Path

from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.packages.outages import classify_failure, line_at
from envdoctor.packages.secrets import redact
from envdoctor.util.fs import remove

COMMIT = re.compile(r"[0-9a-f]{40}")
_LISTING_SECONDS = 60
_FETCH_SECONDS = 1800
# When stdin closes, as it does even after kill -9, this ends git and the helpers that it started.
_TETHERED = 'exec 3<&0 </dev/null; { read -r _ <&3; kill 0; } >/dev/null 2>&1 & exec git "$@" 3<&-'


def commit_of(remote: str, ref: str) -> str:
    listing = _git("ls-remote", "--", remote, ref, f"{ref}^{{}}", seconds=_LISTING_SECONDS)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
        if name in commits:
            return commits[name]
    raise Uninstallable(redact(f'{remote} has no tag or branch "{ref}"; a commit needs all its 40 digits'))


def check_out(remote: str, commit: str, folder: Path) -> None:
    """Leaves the files alone: .git would carry the remote's address, with any login in it, into an image."""
    _git("init", "--quiet", str(folder))
    inside = ("-C", str(folder), "-c", "core.autocrlf=false")
    _git(*inside, "remote", "add", "origin", "--", remote)
    _git(*inside, "fetch", "--quiet", "--depth=1", "origin", "--", commit)
    _git(*inside, "checkout", "--quiet", "FETCH_HEAD")
    _git(*inside, "submodule", "update", "--quiet", "--init", "--recursive", "--depth=1")
    for record in list(folder.rglob(".git")):
        remove(record)


def _git(*arguments: str, seconds: int = _FETCH_SECONDS) -> str:
    if not shutil.which("git"):
        raise Unavailable("a git source needs the git command, which is not installed")
    tether, held = os.pipe()
    try:
        done = subprocess.run(
            ["sh", "-c", _TETHERED, "git", *arguments],
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=tether,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"the git remote did not answer within {seconds} s") from None
    finally:
        os.close(tether)
        os.close(held)
    if done.returncode:
        kind = Uninstallable if "not our ref" in done.stderr else Unavailable
        raise classify_failure(done.stderr, kind(f"git: {line_at(done.stderr, max(done.stderr.find('fatal:'), 0))}"))
    return done.stdout
