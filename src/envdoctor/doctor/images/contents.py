"""The files and packages of one image."""

import re

from msgspec import Struct, structs

from envdoctor.packages.ecosystem import Package

_MERGED_FOLDERS = re.compile(r"/(?:s?bin|lib(?:32|64|x32)?)(?=/|$)")


class ImageContents(Struct, frozen=True):
    """What `inside.scan` found. A package is named by its kind, a space, and its name."""

    # Path → "file DIGEST, N bytes, ACCESS", "folder, ACCESS" or "link to TARGET".
    files: dict[str, str]
    owners: dict[str, str]
    # The paths that a package lists, and that are missing or have other content.
    altered: set[str]
    packages: dict[str, Package]
    # Path in `files` → where it really is, for those that `merge_usr` has moved.
    moved: dict[str, str] = {}
    # The libraries in /etc/ld.so.cache, and those that ldconfig would add to it or take out.
    cached_libraries: set[str] = set()
    stale_libraries: set[str] = set()

    @property
    def has_merged_usr(self) -> bool:
        """Whether /lib and /bin are links into /usr, as they are from Debian 12 on."""
        return self.files.get("/lib", "").startswith("link")

    def select_packages(self, kind: str) -> dict[str, Package]:
        """Return the packages of one kind, by their own names."""
        return {
            name.partition(" ")[2]: package for name, package in self.packages.items() if name.startswith(f"{kind} ")
        }

    def is_folder(self, path: str) -> bool:
        """Return whether the image has a folder at a path."""
        return self.files.get(path, "").startswith("folder")


def merge_usr(contents: ImageContents) -> ImageContents:
    """Name the files of /lib and /bin by their paths in /usr, so that old and new images can be compared."""
    files = {path: content for path, content in contents.files.items() if not _MERGED_FOLDERS.match(path)}
    owners = dict(contents.owners)
    moved = {}
    for path, content in contents.files.items():
        merged = f"/usr{path}"
        if not _MERGED_FOLDERS.match(path) or _MERGED_FOLDERS.fullmatch(path):
            continue
        # Where a name is in both places, one is a link to the other.
        if merged not in files or files[merged] == f"link to {path}":
            files[merged] = content
            moved[merged] = path
            if path in owners:
                owners[merged] = owners[path]
    altered = {f"/usr{path}" if _MERGED_FOLDERS.match(path) else path for path in contents.altered}
    return structs.replace(contents, files=files, owners=owners, altered=altered, moved=moved)


def find_unmerged_path(path: str) -> str | None:
    """Return /lib/x for /usr/lib/x, or None for a path that has no such twin."""
    twin = path.removeprefix("/usr")
    return twin if twin != path and _MERGED_FOLDERS.match(twin) else None
