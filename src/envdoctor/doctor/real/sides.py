"""Open the real environments of a diagnosis, and run the command in them as they are."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from envdoctor.doctor.model import Side
from envdoctor.doctor.real.environment import Environment, open_environment
from envdoctor.doctor.real.machines import Container, Host, Machine, Plan
from envdoctor.doctor.real.variables import list_cleaner_shells
from envdoctor.doctor.sides.environment import read_shell
from envdoctor.engines.build import SYSTEM_PATH, Resolvers
from envdoctor.engines.local.engine import LocalEngine
from envdoctor.matrix.recipe import Recipe
from envdoctor.privacy.variables import register_variables
from envdoctor.search.causes.model import End
from envdoctor.search.runs import Run
from envdoctor.trials.in_place.view import is_inside
from envdoctor.util.text import join_limited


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
