"""Turn the paths and URLs in a recipe into FileRefs."""

import os
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from envdoctor.errors import closest_match, suggest
from envdoctor.matrix import scalars
from envdoctor.matrix.local_files import hash_path
from envdoctor.matrix.recipe import PUBLISH, FileRef


def locate_remote(remote: str, folder: Path) -> str:
    """Return a git URL as it is, and a path as an absolute one."""
    return remote if ":" in remote else os.path.realpath(folder / remote)


class FileResolver:
    """Resolves paths relative to the matrix file. Each path is hashed once, however many cells name it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.resolve_path = cache(self._resolve_path)
        self.resolve_history = cache(self._resolve_history)

    def _resolve_path(self, path: str) -> FileRef:
        """Return a reference to a local file or folder, with the hash of its content."""
        try:
            return FileRef(path=path, digest=hash_path(self.find(path)))
        except OSError as error:
            raise ValueError(f'cannot read "{path}": {error.strerror}.') from None

    def _resolve_history(self, path: str) -> FileRef | None:
        """Return a reference to the git history of a project, if its build asks git."""
        from envdoctor.matrix.git_history import hash_history  # slow to import, and seldom needed

        try:
            digest = hash_history(self.find(path))
        except OSError as error:
            raise ValueError(f'cannot read the git history of "{path}": {error.strerror}.') from None
        return FileRef(path, digest, is_history=True) if digest else None

    def find(self, path: str) -> Path:
        """Return the full path of a file or folder. Raise ValueError, with advice, if it does not exist."""
        full_path = self.folder / path
        if path and (full_path.is_file() or full_path.is_dir()):
            return full_path
        advice = "Paths are relative to the matrix file."
        if "\\" in path:
            advice = "Write / between folders."
        elif full_path.parent.is_dir():
            match = closest_match(full_path.name, [sibling.name for sibling in full_path.parent.iterdir()])
            if match:
                advice = f'Did you mean "{Path(path).with_name(match)}"?'
        raise ValueError(f'no file or folder "{path}". {advice}')

    def base_name(self, path: str) -> str:
        """Return the last part of a path. For "." and "..", return the folder's real name."""
        name = Path(path).name
        return (self.folder / path).resolve().name if name in ("", "..") else name

    def resolve_entry(self, keys: dict[str, str], *, git_allowed: bool) -> FileRef:
        """Return the reference for an entry of `files` or `sources`: a path, a download or a git checkout."""
        if keys.keys() == {"path"}:
            return self.resolve_path(keys["path"])
        if keys.keys() == {"path", "publish"}:
            if keys["publish"] not in PUBLISH:
                raise ValueError(f'"{keys["publish"]}" is not a value of publish. {suggest(keys["publish"], PUBLISH)}')
            if keys["publish"] == "needed" and not self.find(keys["path"]).is_dir():
                raise ValueError('"publish: needed" is for a folder. For a file, write always or never.')
            return replace(self.resolve_path(keys["path"]), publish=keys["publish"])
        if keys.keys() == {"url", "sha256"}:
            return FileRef(url=scalars.web_url(keys["url"]), sha256=scalars.sha256(keys["sha256"]).lower())
        if keys.keys() - {"submodules"} == {"git", "ref"} and git_allowed:
            remote = locate_remote(scalars.git_word(keys["git"]), self.folder)
            submodules = scalars.boolean(keys.get("submodules", "true"))
            return FileRef(git=remote, ref=scalars.git_word(keys["ref"]), submodules=submodules)
        forms = "a path, {url, sha256} or {git, ref}" if git_allowed else "a path or {url, sha256}"
        raise ValueError(f"this has {' and '.join(keys) or 'no keys'}. Give {forms}.")
