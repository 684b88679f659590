"""Read the side `git:REV` or `git:REV:PATH`: a lock file as it was at a revision."""

import os
import re
import subprocess
from pathlib import Path

from envdoctor.doctor.lock_files import TOOLS, list_project_folders
from envdoctor.doctor.sides.listing import MAX_BYTES, ListingFile
from envdoctor.errors import EnvdoctorError
from envdoctor.util.fs import decode_text
from envdoctor.util.text import join_limited, one_line

# A revision has colons of its own only inside braces, as in HEAD@{2024-01-01 12:00}.
_LABEL = re.compile(r"git:((?:[^:{]|\{[^}]*\})+)(?::(.+))?")
_SECONDS = 120


def read_revision(label: str) -> ListingFile:
    """Return the file, with the place that it has in the working tree."""
    parts = _LABEL.fullmatch(label)
    if not parts:
        raise EnvdoctorError(f'"{label}" names no revision. Write git:HEAD, git:main~1 or git:HEAD:uv.lock.')
    revision, given = parts.groups()
    top = _run_git("rev-parse", "--show-toplevel")
    if top.returncode:
        raise EnvdoctorError(f"{label} needs a git repository: {one_line(decode_text(top.stderr))}")
    commit = decode_text(_run_git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").stdout).strip()
    if not commit:
        raise EnvdoctorError(f'This repository has no revision "{revision}". In a shallow clone, fetch it first.')
    paths = [folder / name for folder in list_project_folders() for name in TOOLS]
    # A project that has moved to another tool may still have the old tool's file.
    paths.sort(key=lambda path: (not TOOLS[path.name], not path.is_file()))
    for path in [Path(given).absolute(), Path(os.fsdecode(top.stdout).strip(), given)] if given else paths:
        name = f"{commit}:./{os.path.relpath(path)}"
        size = _run_git("cat-file", "-s", name).stdout
        if size and int(size) > MAX_BYTES:
            raise EnvdoctorError(f"{label} is over {MAX_BYTES >> 20} MB, so it is not a lock file.")
        if size:
            return ListingFile(label, decode_text(_run_git("cat-file", "blob", name).stdout), path, is_own=True)
    wanted = given or f"none of {join_limited(list(TOOLS), len(TOOLS))}. Name the file, as in {label}:PATH"
    raise EnvdoctorError(f"The revision {revision} has {'no ' * bool(given)}{wanted}.")


def _run_git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvdoctorError(f"Cannot run git: {error}") from None
