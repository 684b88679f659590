"""Trials between two images. Each is a container of one image, with some of the other's files laid in."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from envdoctor.diagnose.images.compare import Comparison
from envdoctor.diagnose.images.contents import Contents
from envdoctor.diagnose.images.links import list_links
from envdoctor.diagnose.images.plan import Planner, Wheel
from envdoctor.diagnose.images.runner import INPUTS, FileChanges, Image, ImageRunner
from envdoctor.diagnose.model import ENDS, Difference, End, Key, Link, Mix, Side, TrialResult
from envdoctor.diagnose.python.versions import list_between, list_yanked
from envdoctor.diagnose.secrets import hide_values
from envdoctor.diagnose.sides.uv import run_uv_pip
from envdoctor.diagnose.sides.variables import is_plain_name
from envdoctor.engines.build import SYSTEM_PATH, Resolvers
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable
from envdoctor.evidence.classify import classify_run
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.pip.origins import find_own_index
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.privacy.variables import register_variables
from envdoctor.settings import Settings
from envdoctor.util.scratch import scratch_folder

_USER = Key("machine", "user")


class ImageTrials:
    """Implements `Trials` for two images."""

    def __init__(self, good: Side, bad: Side, recipe: Recipe, settings: Settings, folder: Path) -> None:
        self._recipe = recipe
        self._settings = settings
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
        self._differences = self._comparison.differences | self._compare_settings()

    @property
    def differences(self) -> list[Difference]:
        """Return the packages, files, variables and user in which the images differ."""
        return list(self._differences.values())

    @property
    def notes(self) -> list[str]:
        """Return nothing: every difference between two images can be tried."""
        return []

    def list_links(self) -> list[Link]:
        """Return which packages must move together."""
        return list_links(self._comparison)

    def list_releases(self, difference: Difference) -> list[str] | None:
        """Return the releases between two versions of a pip package. Other releases cannot be laid into an image."""
        # A name with a space is a package of another Python than the image's first.
        if difference.kind != "pip" or " " in difference.name:
            return None
        if all(difference.name in side.urls | side.editable for side in self._sides.values()):
            return None  # an index's package of this name may be another one
        try:
            if any(find_own_index(read_indexes(), difference.name, str(difference.get_value(end))) for end in ENDS):
                return None
            return list_between(difference, self._recipe.environment, Resolvers.create(self._settings))
        except Unavailable:
            return None

    def list_yanked(self, difference: Difference) -> list[str]:
        """Return the yanked releases between two versions of a pip package."""
        return list_yanked(difference, self._recipe.environment, Resolvers.create(self._settings))

    def run_real(self, end: End) -> None:
        """Return None, since a mix with no change is the real image."""

    def run(self, mix: Mix) -> TrialResult:
        """Run the command once, in a new container."""
        variables = dict(self._variables[mix.start])
        user = self._images[mix.start].probe.user
        for key, value in mix.values.items():
            end: End = "good" if value == self._differences[key].good else "bad"
            if key == _USER:
                user = self._images[end].probe.user
            elif key.kind == "env":
                variables.pop(key.name, None)
                if value is not None:
                    variables[key.name] = self._variables[end][key.name]
        try:
            changes, wheels = self._planner.plan(mix)
            inputs = {}
            for number, wheel in enumerate(wheels):
                inputs[f"{INPUTS}/wheels/{number}"] = self._fetch_wheel(wheel, self._images[mix.start])
                changes.wheels[f"{INPUTS}/wheels/{number}"] = wheel.site
            image = self._images[mix.start]
            step, opened = self._runner.run_command(
                image, self._recipe, self._folder, variables=variables, user=user, changes=changes, inputs=inputs
            )
        except SetupError as error:
            return TrialResult.from_error(error)
        return _make_result(step, self._recipe, self._find_used(set(opened)))

    def close(self) -> None:
        """Remove the containers, the stored files and the wheels."""
        self._runner.close()
        self._held.close()

    def _read_images(self) -> None:
        self._images = {end: self._runner.open_image(str(side.image)) for end, side in self._sides.items()}
        if self._images["good"].base.machine != self._images["bad"].base.machine:
            raise EnvdoctorError("The two images are for different processors, so their files cannot be mixed.")

        def scan(end: End) -> Contents:
            image = self._images[end]
            return self._runner.run_job(image.base, {"job": "scan", "python_path": image.probe.python_path}, Contents)

        def save(end: End) -> None:
            job = {"job": "save", "copy": self._planner.list_stored_files(end)}
            self._runner.run_job(self._images[end].base, job, bool)

        # It is not waited for after an error, so that Ctrl-C removes the containers at once.
        pool = ThreadPoolExecutor(len(ENDS))
        contents = dict(zip(ENDS, pool.map(scan, ENDS), strict=True))
        self._comparison = Comparison(contents, {end: image.probe for end, image in self._images.items()})
        self._planner = Planner(self._comparison)
        self._runner.create_store(self._images["good"].base)
        list(pool.map(save, ENDS))
        pool.shutdown()

    def _compare_settings(self) -> dict[Key, Difference]:
        differences = {}
        before, after = self._variables["good"], self._variables["bad"]
        for name in sorted(before.keys() | after.keys()):
            good, bad = before.get(name), after.get(name)
            if good == bad or not is_plain_name(name):
                continue
            differences[Key("env", name)] = hide_values(Difference("env", name, good, bad), needed=True)
        users = [str(self._images[end].probe.user.uid) for end in ENDS]
        if users[0] != users[1]:
            differences[_USER] = Difference(_USER.kind, _USER.name, *users)
        return differences

    def _find_used(self, opened: set[str]) -> frozenset[Key]:
        return frozenset(key for key, paths in self._comparison.paths.items() if not opened.isdisjoint(paths))

    def _fetch_wheel(self, wheel: Wheel, image: Image) -> Path:
        """Unpack a wheel for an image on this machine, once. Nothing is built, since that would be for this machine."""
        with self._wheel_lock:
            if wheel not in self._wheel_folders:
                folder = tempfile.mkdtemp(dir=self._wheels)
                glibc = min(int(found.base.glibc.partition(".")[2]) for found in self._images.values())
                platform = f"{image.base.machine}-manylinux_{'2_28' if glibc >= 28 else '2_17'}"
                options = ["--target", folder, "--no-deps", "--only-binary=:all:", "--python-platform", platform]
                requirements = [f"{wheel.name}=={wheel.version}"]
                run_uv_pip(
                    ["install", "-r", "-", "--link-mode=copy", *options], requirements, wheel.python, self._settings
                )
                self._wheel_folders[wheel] = Path(folder)
            return self._wheel_folders[wheel]


def run_in_image(runner: ImageRunner, side: Side, recipe: Recipe, folder: Path) -> TrialResult:
    """Run the command once in an image as it is."""
    try:
        image = runner.open_image(str(side.image))
        variables = _list_variables(image, side)
        step, _ = runner.run_command(
            image, recipe, folder, variables=variables, user=image.probe.user, changes=FileChanges(), inputs={}
        )
    except SetupError as error:
        return TrialResult.from_error(error)
    return _make_result(step, recipe, frozenset())


def _list_variables(image: Image, side: Side) -> dict[str, str]:
    """Return an image's variables with those that the user added. Secret ones are hidden in logs from now on."""
    register_variables(image.variables, needed=True)
    return {"PATH": SYSTEM_PATH} | image.variables | (side.env or {})


def _make_result(step: StepResult, recipe: Recipe, used: frozenset[Key]) -> TrialResult:
    return TrialResult(classify_run(step, recipe), step.output, step.seconds, used=used)
