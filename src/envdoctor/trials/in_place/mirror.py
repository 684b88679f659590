"""Stand in for overlays: a folder that mirrors the root, with copies of the project and links to everything else.

An environment has folders of its own there, with hard links to its files. Installers replace files and do not write
into them, so they change only the mirror.
"""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from envdoctor.trials.in_place.view import FileEdits, View, is_inside, link_or_copy, list_parents, resolve_folder
from envdoctor.util.fs import remove

# Files that name their environment or the project by its path, or that installers do write into.
_REWRITTEN = re.compile(r"/bin/[^/]+$|\.pth$|\.egg-link$|/__editable__[^/]*\.py$|/conda-meta/history$")
_MAX_REWRITTEN_BYTES = 1 << 20
_KEY_FOLDERS = (".ssh", ".gnupg", ".aws")


def choose_copied(limits: Mapping[str, tuple[int, int]], skipped: str) -> tuple[set[str], list[str]]:
    """Return the files and folders to copy, and those that are too much. Each root has a limit of files and bytes."""
    copied: set[str] = set()
    left: list[str] = []
    for root, (files, size) in limits.items():
        queue = [root]
        for folder in queue:
            try:
                entries = list(os.scandir(folder))
            except OSError:
                continue
            names = {entry.name for entry in entries}
            if folder != root and (folder in copied or folder == skipped or names & {"pyvenv.cfg", "conda-meta"}):
                continue
            if folder != root and (len(entries) > files or folder.endswith(_KEY_FOLDERS)):
                left.append(folder)
                continue
            copied.add(folder)
            files -= len(entries)
            queue += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
            for entry in (entry for entry in entries if entry.is_file(follow_symlinks=False)):
                if entry.stat().st_size > size / 4:  # small files are likelier to be written to
                    left.append(entry.path)
                else:
                    size -= entry.stat().st_size
                    copied.add(entry.path)
    return copied, left


class Mirror:
    """One trial at a time runs in it. Before the next, it puts back only what has changed."""

    def __init__(self, folder: str, view: View, roots: list[str], copied: set[str]) -> None:
        """`roots` are the project and the home folder, and `copied` is what is copied of them."""
        self._folder, self._linked, self._aliases, self._copied = folder, view.environment, view.aliases, copied
        self._roots = [*roots, *view.environment, *view.aliases]
        self._above = {parent for root in self._roots for parent in list_parents(root)} | {""}
        # For each folder and each copied file: what shows that it has changed. For each folder: its entries' inodes.
        self._stamps: dict[str, tuple[int, int, int] | None] = {}
        self._entries: dict[str, dict[str, int]] = {}
        self._place("")

    def translate(self, text: str) -> str:
        """Return a text in which the paths of the project, the environment and the home folder are the mirror's."""

        def move(match: re.Match[str]) -> str:
            # A path may reach a root through a link, as /tmp does on macOS.
            real = resolve_folder(match[0])
            real = real if is_inside(real, self._roots) else os.path.realpath(real)
            return self._folder + real if is_inside(real, self._roots) else match[0]

        roots = "|".join(map(re.escape, sorted(self._roots, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.~$}})-])(?:(?:{roots})(?![\w.-])|/[\w.][\w.+/-]*)", move, text)

    def restore_paths(self, text: str) -> str:
        """Return a text with the real paths in place of the mirror's."""
        return text.replace(f"{self._folder}/", "/")

    def apply(self, files: FileEdits) -> None:
        """Undo the last trial, and make these edits. They must be inside the mirrored folders."""
        for path, stamp in sorted(self._stamps.items()):  # a folder goes first, since a link may have taken its place
            if self._stamps.get(path) == stamp != self._read_stamp(path):
                self._repair(path)
        opened: set[str] = set()
        for path, source in files.items():
            for parent in reversed([parent for parent in list_parents(path) if parent not in opened]):
                self._open(parent)
                opened.add(parent)
            self._remove(path)
            if source:
                self._place_file(source, path, is_copied=not is_inside(path, self._linked))

    def _place(self, path: str) -> None:
        target, real = self._folder + path, path or "/"
        is_linked = is_inside(path, self._linked)
        if path in self._aliases:
            os.symlink(self._folder + self._aliases[path], target)
        elif not (is_linked or path in self._above or path in self._copied or os.path.islink(real)):
            os.symlink(real, target)
        elif os.path.islink(real) or not os.path.isdir(real):
            self._place_file(real, path, is_copied=not is_linked or path.endswith("/pyvenv.cfg"))
            if not is_linked or path.endswith("/pyvenv.cfg") or _REWRITTEN.search(path):
                self._stamps[path] = self._read_stamp(path)
        else:
            os.mkdir(target)
            self._fill(path)

    def _fill(self, path: str) -> None:
        """Add what a folder of the mirror lacks, and remember how it is then."""
        target = self._folder + path
        names = {each[len(path) + 1 :].partition("/")[0] for each in self._roots if each.startswith(f"{path}/")}
        with suppress(OSError):
            names.update(os.listdir(path or "/"))
        for name in names.difference(os.listdir(target)):
            with suppress(FileNotFoundError):
                self._place(f"{path}/{name}")
        # An old time shows a later change, however coarse the clock is.
        os.utime(target, (0, 0))
        self._entries[path] = {entry.name: entry.inode() for entry in os.scandir(target)}
        self._stamps[path] = self._read_stamp(path)

    def _place_file(self, source: str, path: str, *, is_copied: bool) -> None:
        target = self._folder + path
        try:
            if os.path.islink(source):
                link = os.readlink(source)
                # Outside the roots it would lead to the same place, and a venv's Python must find its own files.
                is_moved = link.startswith("/") and is_inside(link, self._roots) and "/bin/python" not in link
                os.symlink(self._folder * is_moved + link, target)
            elif _REWRITTEN.search(path) and not is_copied:
                self._rewrite(source, target)
            elif is_copied:
                shutil.copy2(source, target)
            else:
                os.link(source, target)
        except OSError:
            with suppress(FileExistsError):
                os.symlink(source, target)

    def _rewrite(self, source: str, target: str) -> None:
        is_small = os.path.getsize(source) <= _MAX_REWRITTEN_BYTES
        content = Path(source).read_bytes() if is_small else b"\0"
        if b"\0" not in content:
            Path(target).write_bytes(os.fsencode(self.translate(os.fsdecode(content))))
            shutil.copystat(source, target)
        else:
            link_or_copy(source, target)  # a program finds its libraries from where its links lead

    def _repair(self, path: str) -> None:
        target = self._folder + path
        if path in self._entries and os.path.isdir(target) and not os.path.islink(target):
            os.chmod(target, 0o755)
            for entry in list(os.scandir(target)):
                if self._entries[path].get(entry.name) != entry.inode() or entry.is_symlink():
                    self._remove(f"{path}/{entry.name}")
        else:
            self._remove(path)
            path = path.rpartition("/")[0]
        if path in self._entries:
            self._fill(path)

    def _open(self, path: str) -> None:
        """Make a folder one of the mirror's own, so that an edit in it does not reach the real one."""
        target = self._folder + path
        if os.path.isdir(target) and not os.path.islink(target):
            return
        self._remove(path)
        os.mkdir(target)
        for name in os.listdir(path) if os.path.isdir(path) else ():
            os.symlink(f"{path}/{name}", f"{target}/{name}")

    def _remove(self, path: str) -> None:
        remove(Path(self._folder + path))
        self._forget(path)
        # Another file could get the same inode.
        self._entries.get(path.rpartition("/")[0], {}).pop(path.rpartition("/")[2], None)

    def _forget(self, path: str) -> None:
        self._stamps.pop(path, None)
        for name in self._entries.pop(path, ()):
            self._forget(f"{path}/{name}")

    def _read_stamp(self, path: str) -> tuple[int, int, int] | None:
        try:
            status = os.lstat(self._folder + path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_mode
