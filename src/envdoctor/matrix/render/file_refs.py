"""Turn the paths that a recipe names into references by content."""

import os
from pathlib import Path

from envdoctor.errors import closest_match
from envdoctor.matrix import scalars
from envdoctor.matrix.local_files import hash_path
from envdoctor.matrix.recipe import FileRef


class FileResolver:
    """Reads each path once, however many cells name it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._seen: dict[str, FileRef] = {}

    def local(self, path: str) -> FileRef:
        if path not in self._seen:
            try:
                self._seen[path] = FileRef(path=path, digest=hash_path(self.existing(path)))
            except OSError as error:
                raise ValueError(f'cannot read "{path}": {error.strerror}.') from None
        return self._seen[path]

    def existing(self, path: str) -> Path:
        found = self.folder / path
        if path and (found.is_file() or found.is_dir()):
            return found
        if "\\" in path:
            raise ValueError(f'no file or folder "{path}". Write / between folders.')
        close = found.parent.is_dir() and closest_match(
            found.name, (sibling.name for sibling in found.parent.iterdir())
        )
        advice = f'Did you mean "{Path(path).with_name(close)}"?' if close else "Paths are relative to the matrix file."
        raise ValueError(f'no file or folder "{path}". {advice}')

    def last_name(self, path: str) -> str:
        return Path(path).name if Path(path).name not in ("", "..") else (self.folder / path).resolve().name

    def file(self, keys: dict[str, str], *, git_allowed: bool) -> FileRef:
        if keys.keys() == {"path"}:
            return self.local(keys["path"])
        if keys.keys() == {"url", "sha256"}:
            return FileRef(url=scalars.web_url(keys["url"]), sha256=scalars.sha256(keys["sha256"]).lower())
        if keys.keys() == {"git", "ref"} and git_allowed:
            remote = scalars.git_word(keys["git"])
            remote = remote if ":" in remote else os.path.realpath(self.folder / remote)
            return FileRef(git=remote, ref=scalars.git_word(keys["ref"]))
        forms = "a path, {url, sha256} or {git, ref}" if git_allowed else "a path or {url, sha256}"
        raise ValueError(f"this has {' and '.join(keys) or 'no keys'}. Give {forms}.")
