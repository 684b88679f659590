"""Open the real environments of a diagnosis, and run the command where each is: on this machine, or in its image."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.doctor.doubts import find_bypass
from envdoctor.doctor.model import Side
from envdoctor.doctor.real.environment import Environment, list_cleaner_shells, open_environment
from envdoctor.doctor.sides.environment import read_shell
from envdoctor.engines.common import SYSTEM_PATH, Resolvers
from envdoctor.engines.local.engine import LocalEngine
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.programs import run_program
from envdoctor.privacy.variables import register_variables
from envdoctor.search.oracle import Run
from envdoctor.state import End
from envdoctor.supervisor.machine import read_settings
from envdoctor.trials.in_place.runner import InPlaceRunner
from envdoctor.trials.in_place.view import FileEdits, View, is_inside, link_or_copy, list_parents
from envdoctor.trials.run_once import run_once
from envdoctor.util.text import join_limited

if TYPE_CHECKING:
    from envdoctor.engines.docker.image_runner import Image, ImageRunner, PackedFile

_LIBRARY_CACHE = "/etc/ld.so.cache"


class Plan(Struct):
    """The edits of one trial."""

    files: FileEdits = {}
    # These replace a system's file in its place. Most programs find the copy in the spare folder anyway.
    optional_files: FileEdits = {}
    # The folders to put first in variables such as PATH.
    prepended: dict[str, str] = {}
    variables: dict[str, str] = {}


class Machine(Protocol):
    """Where trials run. `spare` is a folder for the files that an environment has no place for."""

    spare: str

    def run(self, environment: Environment, plan: Plan, recipe: Recipe, *, is_first: bool = False) -> Run:
        """Run once, with all variables in the recipe's `env`. The first run also records the files that it opens."""

    def check(self, environment: Environment, plan: Plan) -> None:
        """Raise SetupError if the edits cannot be made."""


class Host:
    """Implements `Machine` for this machine. The command runs in the current folder."""

    def __init__(
        self, engine: LocalEngine, scratch: Path, environments: list[Environment], projects: list[str]
    ) -> None:
        """`projects` are the user's folders, besides the current one and its repository, that must not change."""
        self._scratch = os.path.realpath(scratch)
        self.spare = f"{self._scratch}/spare"
        os.mkdir(self.spare)
        self._environments = environments
        self._settings = read_settings()
        folder = os.getcwd()
        repository = next((each for each in (folder, *list_parents(folder)) if os.path.exists(f"{each}/.git")), folder)
        homes = [home for each in environments for home in each.list_folders("HOME")]
        self._projects = list(dict.fromkeys(map(os.path.realpath, [folder, repository, *projects])))
        self._roots = [*self._projects, *homes]
        # Python writes bytecode into its standard library too.
        own = [folder for each in environments for folder in (*self._list_folders(each), *each.path)]
        self.runner = InPlaceRunner(engine, scratch, self._projects, homes, own)

    def run(self, environment: Environment, plan: Plan, recipe: Recipe, *, is_first: bool = False) -> Run:
        """Run once under overlays, or in a mirror."""
        view = self._make_view(environment, plan, recipe)
        started = os.path.join(self._scratch, f"started-{os.urandom(8).hex()}")
        if is_first and environment.site:
            # Without ptrace, this is the only sign that the environment's Python ran.
            Path(f"{started}.pth").write_text(f"import os; open({started!r}, 'w').close()\n", encoding="utf-8")
            view = replace(view, optional_files=view.optional_files | {f"{environment.site}/~.pth": f"{started}.pth"})
        wanted = {"umask": self._settings["umask"]} | recipe.machine
        # The supervisor's own umask is 022.
        settings = dict(wanted.items() - (self._settings | {"umask": "022"}).items())
        command = recipe.run
        unset = () if "LANG" in recipe.env or "locale" in settings else ("LANG",)
        recipe = replace(recipe, run=environment.activation + command, env={}, unset_env=unset, machine=settings)
        report = run_once(partial(self.runner.attempt, view, recipe), recipe, list_opened=is_first)
        if not is_first:
            return report.run
        opened = [path for path in report.run.opened if not is_inside(path, [self._scratch])]
        opened = [_resolve_alias(path, view.aliases) for path in opened]
        real = [os.path.join(os.path.realpath(folder), "") for folder in dict.fromkeys(map(os.path.dirname, opened))]
        bypass = find_bypass(command, real, environment.minor, environment.path)
        if environment.site and not (opened or bypass or os.path.exists(started)):
            bypass = "it does not start that Python"
        return replace(report.run, opened=opened, bypass=bypass)

    def check(self, environment: Environment, plan: Plan) -> None:
        """Without overlays, the system's files cannot be edited."""
        self.runner.check(View({}, (*self._list_folders(environment), self.spare), plan.files))

    def _list_folders(self, environment: Environment) -> list[str]:
        """Return an environment's folders. One of the project's, such as `src` on PYTHONPATH, stays the project's."""
        return [
            folder
            for folder in environment.list_own_folders()
            if not any(is_inside(root, [folder]) for root in self._roots)
            if folder == environment.prefix or not is_inside(folder, self._projects)
        ]

    def _make_view(self, environment: Environment, plan: Plan, recipe: Recipe) -> View:
        aliases = {}
        for other in self._environments if environment.is_isolated else ():
            prefix = str(other.prefix)
            is_named = any(f"{name}/" in recipe.run for name in (prefix, other.label))
            is_named |= is_inside(prefix, self._projects)
            needed = [str(environment.prefix), os.path.realpath(str(environment.interpreter)), *self._roots]
            # So that `.venv/bin/python` in a Makefile is the trial's Python.
            if other.is_isolated and is_named and not any(is_inside(path, [prefix]) for path in needed):
                aliases[prefix] = str(environment.prefix)
        optional = plan.optional_files | self._list_new_libraries(plan)
        return View(recipe.env, (*self._list_folders(environment), self.spare), plan.files, optional, aliases)

    def _list_new_libraries(self, plan: Plan) -> FileEdits:
        """Return a cache of the loader that has the libraries that a plan adds. ctypes looks for libraries there."""
        names = [path for path in plan.files if path.startswith(f"{self.spare}/lib/")]
        ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
        if not (ldconfig and self.runner.has_overlays and any(name.endswith(".so") for name in names)):
            return {}
        folder = tempfile.mkdtemp(dir=self._scratch)
        for path in names:
            link_or_copy(str(plan.files[path]), f"{folder}/{os.path.basename(path)}")
        done = run_program([ldconfig, "-X", "-C", f"{folder}/cache", folder], 60, "The loader's cache cannot be made.")
        return {} if done.returncode else {_LIBRARY_CACHE: f"{folder}/cache"}


class Container:
    """Implements `Machine` for an image. The command runs in a copy of the current folder."""

    spare = "/.envdoctor-spare"

    def __init__(self, runner: "ImageRunner", image: "Image", folder: Path, scratch: Path) -> None:
        self._runner = runner
        self._image = image
        self._folder = folder
        self._scratch = scratch

    def run(self, environment: Environment, plan: Plan, recipe: Recipe, *, is_first: bool = False) -> Run:
        """Run once in a new container."""
        from envdoctor.engines.docker.image_runner import INPUTS, FileChanges

        files = plan.optional_files | plan.files
        changes = FileChanges(uninstall=[path for path, source in files.items() if not source])
        with tempfile.TemporaryDirectory(dir=self._scratch) as inputs:
            for number, (path, source) in enumerate(item for item in files.items() if item[1]):
                link_or_copy(str(source), f"{inputs}/{number}")
                changes.copy[path] = f"{INPUTS}/files/{number}"
                if path.startswith(f"{self.spare}/lib/"):
                    changes.links[f"/usr/lib/{os.path.basename(path)}"], changes.ldconfig = path, True
            probe = self._image.probe
            attempt = partial(
                self._runner.attempt,
                self._image,
                self._folder,
                variables=recipe.env,
                user=probe.user,
                changes=changes,
                inputs={f"{INPUTS}/files": Path(inputs)},
                machine=dict(recipe.machine.items() - probe.machine.items()),
            )
            return run_once(attempt, recipe, list_opened=is_first).run

    def check(self, environment: Environment, plan: Plan) -> None:
        """Any file of a container can be edited."""

    def copy_out(self, environment: Environment, paths: Sequence[str]) -> dict[str, "PackedFile"]:
        """Copy the image's packages and some more of its files to the environment's `root`."""
        wanted = [*environment.package_folders, *paths]
        wanted += [f"{environment.prefix}/{name}" for name in ("conda-meta", "pyvenv.cfg")]
        return self._runner.copy_out(self._image.base, wanted, Path(environment.root))


def _resolve_alias(path: str, aliases: dict[str, str]) -> str:
    return next((aliases[alias] + path[len(alias) :] for alias in aliases if is_inside(path, [alias])), path)


class RealSides:
    """The sides that are real, each with its environment and its machine."""

    def __init__(
        self,
        sides: Mapping[End, Side],
        recipe: Recipe,
        resolvers: Resolvers,
        scratch: Path,
        held: ExitStack,
        copy_folder: Callable[[], Path],
    ) -> None:
        """`held` closes the engines. `copy_folder` returns a copy of the current folder, for an image."""
        self.sides, self.recipe, self.scratch = sides, recipe, scratch
        self.shell = read_shell()
        self._notes: list[str] = []
        self.environments: dict[End, Environment] = {}
        self.machines: dict[End, Machine] = {}
        self.host: Host | None = None
        self.image_platform = ""
        self._has_run: set[End] = set()
        local = {end: side for end, side in sides.items() if side.is_real and not side.image}
        if local:
            self.engine = held.enter_context(closing(LocalEngine(resolvers)))
            self.environments = {end: open_environment(side, self.shell, scratch) for end, side in local.items()}
            self.host = Host(self.engine, scratch, list(self.environments.values()), self._list_projects())
            self.machines = dict.fromkeys(local, self.host)
        for end, side in sides.items():
            if side.image:
                self._open_image(end, side, resolvers, held, copy_folder())
        is_against_here = [side.source for side in sides.values()] == ["environment", "here"]
        self._cleaner_shells = list_cleaner_shells(self.shell) if is_against_here else iter(())

    def run(self, end: End) -> Run:
        """Run the command once, as the user would."""
        is_first = end not in self._has_run
        self._has_run.add(end)
        environment = self.environments[end]
        recipe = replace(self.recipe, env=environment.variables | environment.point_tools_here())
        return self.machines[end].run(environment, Plan(), recipe, is_first=is_first)

    def clean_good_shell(self) -> bool:
        """Give the good environment fewer of the shell's variables. Return False if there are no more to take."""
        shell = next(self._cleaner_shells, None)
        if shell is not None:
            self.environments["good"] = open_environment(self.sides["good"], shell, self.scratch)
            self._has_run.discard("good")
            names = join_limited(sorted({name for name, _ in self.shell.items() - shell.items()}), 8)
            self._notes = [f"{self.sides['good'].label} fails with all of your variables, so it ran without: {names}."]
        return shell is not None

    def inspect(self) -> tuple[list[str], list[str]]:
        """Return sentences on what limits the runs, and the project's files that have changed during them."""
        if not self.host:
            return self._notes, []
        return [*self._notes, *self.host.runner.describe_limits()], self.host.runner.list_changed()

    def _list_projects(self) -> list[str]:
        """Return the editable projects, and the folders that the user's added variables name."""
        editable: list[str] = []
        folders: list[str] = []
        for side in self.sides.values():
            editable += filter(os.path.isdir, side.editable.values())
            values = [(side.env or {})[name] for name in side.added_env if name != "HOME" and not side.image]
            folders += [os.path.realpath(each) for value in values for each in value.split(":") if "/" in each]
        own = [folder for each in self.environments.values() for folder in each.list_own_folders()]
        taken = ["/usr", "/bin", "/sbin", "/lib", "/etc", "/dev", "/proc", "/sys", "/run", *own]
        named = [folder for folder in folders if os.path.isdir(folder) and not is_inside(folder, taken)]
        return [*editable, *(folder for folder in named if not is_inside(str(self.scratch), [folder]))]

    def _open_image(self, end: End, side: Side, resolvers: Resolvers, held: ExitStack, folder: Path) -> None:
        from envdoctor.engines.docker.image_runner import ImageRunner

        runner = held.enter_context(closing(ImageRunner(resolvers.settings)))
        image = runner.open_image(str(side.image))
        register_variables(image.variables, needed=True)
        probe = image.probe
        variables = {"PATH": SYSTEM_PATH, "HOME": probe.user.home} | image.variables | (side.env or {})
        root = os.path.realpath(tempfile.mkdtemp(dir=self.scratch))
        self.environments[end] = Environment(
            side.label, variables, probe.python, probe.interpreter, probe.prefix, probe.python_path, root
        )
        self.machines[end] = Container(runner, image, folder, self.scratch)
        self.image_platform = image.base.wheel_platform
