"""Cover folders with overlays, which discard what is written to them and can show a layer of edits."""

import os
import re
import shutil
import stat
from contextlib import suppress

from .. import libc

_BIND_RECURSIVELY = 0x1000 | 0x4000
_MAX_COPIED_BYTES = 16 << 20


class Overlays:
    """Mounts overlays in this process's own mount namespace. Writes go to `changes`.

    `layer` is a folder that mirrors the root: its files are shown in place of the real ones, and its whiteouts hide
    them. `kept` is a folder that stays as it is.
    """

    def __init__(self, changes: str, layer: str = "", kept: str = "") -> None:
        self._changes, self._layer, self._kept = changes, layer, kept
        self._count = 0
        # Linux writes a space in a mount point as \040.
        points = [line.split()[4] for line in libc.read("/proc/self/mountinfo").splitlines()] if layer else []
        self._mounts = [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point) for point in points]

    def cover(self, folder: str, source: str | None = None) -> None:
        """Mount an overlay of `source` on a folder. By default that is the folder itself."""
        descriptor = os.open(source or folder, os.O_RDONLY)
        real = f"/proc/self/fd/{descriptor}"
        # An overlay does not show the mounts under its folder, and no layer may lie inside another.
        if any(path.startswith(f"{folder}/") for path in (*self._mounts, self._kept)):
            self._cover_in_parts(folder, real)
        else:
            self._mount(folder, real, real)
        os.close(descriptor)

    def _cover_in_parts(self, folder: str, real: str) -> None:
        """Cover a folder with a copy of its top level, and then mount each of its larger entries in that."""
        outline = self._make_folder()
        later = []
        for entry in os.scandir(real):
            path, status = f"{outline}/{entry.name}", entry.stat(follow_symlinks=False)
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_COPIED_BYTES
            if entry.is_symlink() or (is_small and os.access(entry.path, os.R_OK)):
                shutil.copy2(entry.path, path, follow_symlinks=False)
            elif entry.is_dir():
                os.mkdir(path)
                later.append(entry)
            elif not os.path.lexists(f"{self._layer}{folder}/{entry.name}"):
                libc.write(path, "")
                later.append(entry)
        self._mount(folder, outline, real)
        for entry in later:
            self._mount_part(f"{folder}/{entry.name}", entry)

    def _mount_part(self, target: str, entry: "os.DirEntry[str]") -> None:
        if not os.path.exists(target):
            return  # the layer hides it
        if entry.is_dir() and target != self._kept:
            try:
                self.cover(target, entry.path)
                return
            except OSError:
                if os.path.exists(self._layer + target):
                    raise
        # It is a socket, a large file, or a file system that takes no overlay.
        with suppress(OSError):
            bind(entry.path, target)

    def _mount(self, folder: str, lower: str, real: str) -> None:
        edits = self._layer + folder
        lowers = [edits, lower] if self._layer and os.path.isdir(edits) else [lower]
        upper, work, status = self._make_folder(), self._make_folder(), os.stat(real)
        # The overlay's top folder has the owner and the mode of the upper one.
        with suppress(OSError):
            os.chown(upper, status.st_uid, status.st_gid)
        os.chmod(upper, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        options = [f"lowerdir={':'.join(map(_escape, lowers))}", f"upperdir={_escape(upper)}"]
        options += [f"workdir={_escape(work)}", *["userxattr"] * bool(os.geteuid())]
        if self._layer:
            options.append("volatile")  # or else the end of each run would write all of the disk's cache out
        libc.call("mount", b"overlay", os.fsencode(folder), b"overlay", 0, os.fsencode(",".join(options)))

    def _make_folder(self) -> str:
        self._count += 1
        os.mkdir(f"{self._changes}/{self._count}")
        return f"{self._changes}/{self._count}"


def bind(source: str, target: str) -> None:
    """Show a file or a folder at another path too."""
    libc.call("mount", os.fsencode(source), os.fsencode(target), None, _BIND_RECURSIVELY, None)


def _escape(path: str) -> str:
    return re.sub(r"[\\,:]", r"\\\g<0>", path)
