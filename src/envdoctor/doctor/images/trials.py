"""Trials between two images. Each is a container of one image, with some of the other's files laid in."""

import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from envdoctor.doctor.images.compare import ImageComparison, ImageContents, affects_library_cache, find_unmerged_path
from envdoctor.doctor.model import ONLY_TESTS, Side, Trials, apply_fix
from envdoctor.doctor.releases import find_release_sources
from envdoctor.doctor.secrets import hide_values
from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.engines.common import SYSTEM_PATH, Resolvers
from envdoctor.engines.docker.image_runner import INPUTS, STORE, FileChanges, Image, ImageRunner
from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.discovery import list_between
from envdoctor.packages.pip.index import find_own_index
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.privacy.variables import is_plain_name, register_variables
from envdoctor.search.causes.model import Problem, Releases
from envdoctor.search.oracle import Run
from envdoctor.settings import Settings
from envdoctor.state import BASE, ENDS, KINDS, OTHER, PYTHON, Difference, Edits, End, Key, State, list_differences
from envdoctor.trials.run_once import run_once
from envdoctor.util.fs import scratch_folder

_USER = Key("machine", "user")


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


class ImageTrials(Trials):
    """Each state has one of the images as its base."""

    covered = KINDS

    def __init__(self, good: Side, bad: Side, recipe: Recipe, settings: Settings, folder: Path) -> None:
        self._recipe = recipe
        self._resolvers = Resolvers.create(settings)
        self._folder = folder
        self._sides: dict[End, Side] = {"good": good, "bad": bad}
        self._runner = ImageRunner(settings)
        self._held = ExitStack()
        self._wheels = self._held.enter_context(scratch_folder(Path(tempfile.gettempdir()), "envdoctor-"))
        self._wheel_folders: dict[Wheel, Path] = {}
        self._wheel_lock = threading.Lock()
        try:
            self._read_images()
        except BaseException:
            self.close()
            raise
        self._variables = {end: _list_variables(self._images[end], self._sides[end]) for end in ENDS}
        self.notes = [
            f"The {manager} packages of {side.label} are not known, so their files are tried one by one."
            for end, side in self._sides.items()
            for manager in self._comparison.list_unread_managers(end)
        ]
        self._has_run: set[End] = set()
        differences = [*self._comparison.differences.values(), *self._compare_settings()]
        self._ends = {end: State({BASE: end} | {each.key: getattr(each, end) for each in differences}) for end in ENDS}

    def prepare(self, executor: Executor, opened: Mapping[End, list[str]]) -> Problem:
        """Return the packages, files, variables and user in which the images differ."""
        good, bad = self._ends["good"], self._ends["bad"]
        return Problem(good, bad, self._comparison.list_links(), self._list_releases, find_used=self._find_used)

    def run(self, state: State) -> Run:
        """Run the command once, in a new container."""
        start: End = "good" if state[BASE] == "good" else "bad"
        edits, image = self._ends[start].list_edits(state), self._images[start]
        user = self._images[OTHER[start] if _USER in edits else start].probe.user
        # A state has a secret only in its hidden form, so the value comes from the other image.
        edited = {key.name for key in edits if key.kind == "env"}
        variables = {name: value for name, value in self._variables[start].items() if name not in edited}
        variables |= {name: value for name, value in self._variables[OTHER[start]].items() if name in edited}
        variables |= {ONLY_TESTS.name: state[ONLY_TESTS]} if ONLY_TESTS in state else {}
        changes, wheels = self._planner.plan(start, edits)
        inputs = {}
        for number, wheel in enumerate(wheels):
            inputs[f"{INPUTS}/wheels/{number}"] = self._fetch_wheel(wheel)
            changes.wheels[f"{INPUTS}/wheels/{number}"] = wheel.site
        run_steps = partial(
            self._runner.attempt, image, self._folder, variables=variables, user=user, changes=changes, inputs=inputs
        )
        is_first = not edits and start not in self._has_run
        self._has_run.add(start)
        return run_once(run_steps, apply_fix(self._recipe, state), list_opened=is_first).run

    def close(self) -> None:
        """Remove the containers, the stored files and the wheels."""
        self._runner.close()
        self._held.close()

    def _find_used(self, opened: Sequence[str]) -> set[Key]:
        # A program asks for /lib/libz.so.1, and the package has /usr/lib/libz.so.1 too, as a link.
        paths = {*opened, *(f"/usr{path}" for path in opened)}
        return {key for key, own in self._comparison.paths.items() if not paths.isdisjoint(own)}

    def _read_images(self) -> None:
        self._images = {end: self._runner.open_image(str(side.image)) for end, side in self._sides.items()}
        if self._images["good"].base.machine != self._images["bad"].base.machine:
            raise EnvdoctorError("The two images are for different processors, so their files cannot be mixed.")

        def scan(end: End) -> ImageContents:
            image = self._images[end]
            return self._runner.run_job(
                image.base, {"job": "scan", "python_path": image.probe.python_path}, ImageContents
            )

        def save(end: End) -> None:
            job = {"job": "save", "copy": self._planner.list_stored_files(end)}
            self._runner.run_job(self._images[end].base, job, bool)

        # It is not waited for after an error, so that Ctrl-C removes the containers at once.
        pool = ThreadPoolExecutor(len(ENDS))
        contents = dict(zip(ENDS, pool.map(scan, ENDS), strict=True))
        self._comparison = ImageComparison(contents, {end: image.probe for end, image in self._images.items()})
        self._planner = Planner(self._comparison)
        self._runner.create_store(self._images["good"].base)
        list(pool.map(save, ENDS))
        pool.shutdown()

    def _compare_settings(self) -> Iterator[Difference]:
        good, bad = (State.of(env=self._variables[end]) for end in ENDS)
        for difference in list_differences(good, bad):
            if is_plain_name(difference.name):
                yield hide_values(difference, needed=True)
        users = [str(self._images[end].probe.user.uid) for end in ENDS]
        if users[0] != users[1]:
            yield Difference(*_USER, *users)

    def _list_releases(self, difference: Difference) -> Releases | None:
        """Only the releases of a pip package can be laid into an image."""
        # A name with a space is a package of another Python than the image's first.
        if difference.kind != "pip" or " " in difference.name:
            return None
        if all(difference.name in side.urls | side.editable for side in self._sides.values()):
            return None  # an index's package of this name may be another one
        versions = str(difference.good), str(difference.bad)
        with suppress(Unavailable):
            if not any(find_own_index(read_indexes(), difference.name, version) for version in versions):
                sources = find_release_sources(self._recipe.environment, self._resolvers)
                return list_between(difference, sources, self._resolvers.resolutions)
        return None

    def _fetch_wheel(self, wheel: Wheel) -> Path:
        """Unpack a wheel for an image on this machine, once. Nothing is built, since that would be for this machine."""
        with self._wheel_lock:
            if wheel not in self._wheel_folders:
                folder = tempfile.mkdtemp(dir=self._wheels)
                platform = min(found.base.wheel_platform for found in self._images.values())
                options = ["--target", folder, "--no-deps", "--only-binary=:all:", "--python-platform", platform]
                arguments = ["install", "-r", "-", "--link-mode=copy", *options]
                run_uv_pip(arguments, [f"{wheel.name}=={wheel.version}"], wheel.python, self._resolvers.settings)
                self._wheel_folders[wheel] = Path(folder)
            return self._wheel_folders[wheel]


def _list_variables(image: Image, side: Side) -> dict[str, str]:
    """Return an image's variables with those that the user added. Secret ones are hidden in logs from now on."""
    register_variables(image.variables, needed=True)
    return {"PATH": SYSTEM_PATH} | image.variables | (side.env or {})
