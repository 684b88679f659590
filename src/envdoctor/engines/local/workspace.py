"""A `Workspace` in a temporary folder."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from envdoctor.engines.cache import MARKER
from envdoctor.engines.local.environment_builder import EnvironmentBuilder
from envdoctor.engines.protocol import AttemptResult, Engine
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.command import InstallCommand
from envdoctor.supervisor.protocol import Step
from envdoctor.util.file_lock import scratch_folder
from envdoctor.util.fs import PARTIAL_PREFIX, remove


class LocalWorkspace:
    """Implements `Workspace` with a virtual environment, or with a conda prefix of its own."""

    def __init__(self, engine: Engine, cache: Path, new_builder: Callable[[], EnvironmentBuilder]) -> None:
        self._engine = engine
        self._new_builder = new_builder
        self._held = ExitStack()
        # In the cache, so that packages are hard links into it.
        root = self._held.enter_context(scratch_folder(cache, PARTIAL_PREFIX))
        self._folder = root / "environment"
        try:
            root.chmod(0o755)  # an attempt may run as another user
            self._folder.mkdir()
            self._environment = new_builder().build_private(self._folder)
            (self._folder / MARKER).touch()
        except BaseException:
            self.close()
            raise

    @property
    def is_reusable(self) -> bool:
        """Return False once an attempt has changed it. That can happen only where there are no overlays."""
        return (self._folder / MARKER).exists()

    def install(self, command: InstallCommand) -> StepResult:
        """Run a pip command in the environment."""
        # uv leaves the bytecode of top-level modules, and Python tells releases apart only by size and time.
        for folder in self._folder.glob("*/lib/python*/site-packages/__pycache__"):
            remove(folder)
        return self._new_builder().install_into(self._environment, command)

    def attempt(self, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps under a supervisor."""
        return self._engine.attempt(self._environment, recipe, steps)

    def close(self) -> None:
        """Remove the folder."""
        self._held.close()
