"""Ask git which files of a folder are ignored."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

_SECONDS = 120
_MARKS = (".git", ".gitignore")
_LIST_KEPT = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def list_bad_links(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the files of a folder that lead out of it or to a hidden file, each with the reason."""
    root = folder.resolve()
    reasons = {}
    for name in names:
        path = (root / name).resolve()
        if not path.is_relative_to(root):
            reasons[name] = "a link out of the folder"
        elif path != root / name and any(part.startswith(".") for part in path.relative_to(root).parts):
            reasons[name] = "a link to a hidden file"
    return reasons


def list_ignored(folder: Path, names: Collection[str]) -> dict[str, str]:
    """Return the files that do not belong to a folder's project, each with the reason. `names` are relative paths."""
    root = folder.resolve()
    kept: dict[Path, set[Path] | None] = {}
    reasons = list_bad_links(folder, names)
    for name in set(names) - reasons.keys():
        path = (root / name).resolve()
        # A submodule, or a repository inside another, has its own rules.
        owner = next(parent for parent in path.parents if parent == root or (parent / ".git").exists())
        for repository, entry in {owner: path, root: path if owner == root else owner}.items():
            if repository not in kept:
                kept[repository] = _list_kept(repository)
            files = kept[repository]
            if files is None and any((parent / mark).exists() for parent in path.parents for mark in _MARKS):
                reasons[name] = "git could not say whether it is ignored"
            elif files is not None and entry not in files:
                reasons[name] = "ignored by git"
    return reasons


def _list_kept(folder: Path) -> set[Path] | None:
    """Return the files and repositories in a folder that are not ignored, or None if git does not say."""
    if not shutil.which("git"):
        return None
    # Exit code 1: it is in a repository, and is not ignored as a whole.
    if run_git(folder, "check-ignore", "--quiet", ".").returncode == 1:
        listing = run_git(folder, *_LIST_KEPT)
    else:
        # The user named this folder, so only its own .gitignore files count.
        with tempfile.TemporaryDirectory(prefix="envdoctor-git-") as empty:
            run_git(folder, "init", "--quiet", "--bare", "--template=", empty)
            listing = run_git(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST_KEPT)
    if listing.returncode:
        return None
    return {folder / os.fsdecode(name) for name in listing.stdout.split(b"\0") if name}


def run_git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run git in a folder of the user's."""
    # A hook's variables would point git at another repository.
    unwanted = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in unwanted}
    command = ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments]
    try:
        return subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, -1, b"", b"it timed out")
