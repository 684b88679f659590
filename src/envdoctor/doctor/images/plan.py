"""Work out which files to change in a container of one image, to give it some of the other image's differences."""

from posixpath import dirname
from typing import NamedTuple

from envdoctor.doctor.images.compare import ImageComparison, affects_library_cache
from envdoctor.doctor.images.contents import find_unmerged_path
from envdoctor.engines.docker.image_runner import STORE, FileChanges
from envdoctor.errors import Unavailable
from envdoctor.search.causes.model import OTHER, End
from envdoctor.state import PYTHON, Edits, Key


class Wheel(NamedTuple):
    """A pip package that neither image has for the trial's Python, and the folder to unpack it in."""

    name: str
    version: str
    python: str
    site: str


class Planner:
    """Turns edits into changes of files. The files that differ are copied to the store once, and laid from there."""

    def __init__(self, comparison: ImageComparison) -> None:
        self._comparison = comparison
        self._numbers = {path: number for number, path in enumerate(sorted(comparison.changed_paths))}

    def list_stored_files(self, end: End) -> dict[str, str]:
        """Return the files of one image that trials need: their place in the store → their path in the image."""
        contents = self._comparison.contents[end]
        paths = [path for path in self._numbers if path in contents.files]
        return {self._find_stored(end, path): contents.moved.get(path, path) for path in paths}

    def plan(self, start: End, edits: Edits) -> tuple[FileChanges, list[Wheel]]:
        """Return the changes to a container of one image, and the wheels to unpack in it afterwards."""
        comparison = self._comparison
        differences = comparison.differences
        values = {key: {"good": difference.good, "bad": difference.bad} for key, difference in differences.items()}
        # A release in between is not swapped, but comes from a wheel.
        swapped = {key for key, value in edits.items() if key in values and value == values[key][OTHER[start]]}
        changes = self._swap_paths(start, {path for key in swapped for path in comparison.paths.get(key, ())})
        wheels = []
        for key in differences:
            # The image whose files of this package the container has by now.
            present = OTHER[start] if (PYTHON if comparison.sites_differ else key) in swapped else start
            version = edits.get(key, values[key][start])
            if key.kind == "pip" and version != values[key][present]:
                self._remove_pip_package(changes, present, key)
                if version:
                    wheels.append(self._describe_wheel(present, key, version))
        return changes, wheels

    def _find_stored(self, end: End, path: str) -> str:
        return f"{STORE}/{end}/{self._numbers[path]}"

    def _swap_paths(self, start: End, paths: set[str]) -> FileChanges:
        comparison = self._comparison
        own, other = comparison.contents[start], comparison.contents[OTHER[start]]
        for path in list(paths):
            folder = dirname(path)
            while (folder in own.files) != (folder in other.files):
                paths.add(folder)
                folder = dirname(folder)
        changes = FileChanges(ldconfig=comparison.rebuilds_library_cache and affects_library_cache(paths))
        for path in sorted(paths):
            if path in own.moved and not own.is_folder(path):
                changes.remove.append(own.moved[path])
            if path not in other.files:
                changes.remove.append(path)
                continue
            changes.copy[path] = self._find_stored(OTHER[start], path)
            twin = find_unmerged_path(path)
            if twin and comparison.merges_usr and not other.is_folder(path):
                changes.links[twin] = path
        changes.remove.reverse()  # a folder's content goes before the folder
        return changes

    def _remove_pip_package(self, changes: FileChanges, end: End, key: Key) -> None:
        """Take a package out of site-packages. Its commands stay, since they only import it."""
        contents = self._comparison.contents[end]
        package = contents.packages.get(f"pip {key.name}")
        if package is None:
            return
        for path, owner in contents.owners.items():
            if owner == f"pip {key.name}" and path.startswith(f"{package.site}/"):
                changes.uninstall.append(path)

    def _describe_wheel(self, end: End, key: Key, version: str) -> Wheel:
        probe = self._comparison.probes[end]
        package = self._comparison.contents[end].packages.get(f"pip {key.name}")
        sites = [folder for folder in probe.python_path if folder.endswith("-packages")]
        if not (probe.python and (package or sites)):
            raise Unavailable(f"the image has no Python on PATH to install {key.name} {version} for")
        return Wheel(key.name, version, probe.python, package.site if package else sites[0])
