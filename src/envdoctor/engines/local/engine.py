"""The engine that runs on this machine, without containers."""

import logging
import os
import platform
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path

from envdoctor.engines.cache import MARKER, get_or_build, rebuild_if_modified
from envdoctor.engines.common import (
    SOURCES_VARIABLE,
    SYSTEM_PATH,
    AttemptResult,
    BuildContext,
    BuiltEnvironment,
    Engine,
    Progress,
    Resolvers,
    attempt_variables,
)
from envdoctor.engines.local.environment_builder import EnvironmentBuilder
from envdoctor.engines.machine import (
    GDB_VARIABLE,
    compile_locale_script,
    install_timezones,
    install_tools,
    read_cpu_flags,
    solve_gdb,
    solve_stack_readers,
    to_attempt_result,
)
from envdoctor.engines.supervisor_client import SUPERVISOR_PARENT, Reply, SupervisorPool, python_command
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.conda.installer import host_target
from envdoctor.packages.outages import InstallCommand
from envdoctor.packages.programs import log_command, run_program
from envdoctor.results.model import Host, Lock
from envdoctor.supervisor.machine import has_locale, has_timezone
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.supervisor.setup.workdir import create_workdir
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, remove, scratch_folder
from envdoctor.util.platforms import host_architecture

log = logging.getLogger(__name__)
_COMPILE_SECONDS = 120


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


class LocalEngine:
    """Implements `Engine` with folders and local processes. It is not a sandbox."""

    def __init__(self, resolvers: Resolvers) -> None:
        self._resolvers = resolvers
        self._supervisors = SupervisorPool()
        self._supervisors.prestart()
        self._first_use = threading.Lock()
        self.host = Host(sys.platform, host_architecture(), read_cpu_flags(), "local")

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        """Build the recipe's environment as a folder, unless it is cached."""
        keys = recipe.environment.container_keys
        if keys:
            raise Unavailable(
                f"needs a container engine for {' and '.join(keys)}; `envdoctor engines` says how to get one"
            )
        return self._create_builder(recipe, progress).build()

    def open_workspace(self, recipe: Recipe, progress: Progress) -> LocalWorkspace:
        """Create a workspace with the recipe's Python and conda packages."""
        return LocalWorkspace(self, self._resolvers.settings.cache, partial(self._create_builder, recipe, progress))

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps under a supervisor, and keep their writes out of the environment."""
        prefix = environment.variables.get("CONDA_PREFIX", environment.handle)
        request = self._make_request(environment, recipe, steps)
        if not {"CONDA_PREFIX", "VIRTUAL_ENV", SOURCES_VARIABLE} & environment.variables.keys():
            return self._send(request)  # the environment is empty, so there is nothing to protect
        if self._has_overlays:
            request["protect"] = [environment.handle]
            if not prefix.startswith(environment.handle):
                request["protect"].append(prefix)
            return self._send(request)
        # Run one attempt at a time in the environment, and have it rebuilt if the attempt changes it.
        request["env"].setdefault("PYTHONDONTWRITEBYTECODE", "1")
        with rebuild_if_modified(Path(environment.handle), lambda: self.prepare(recipe, lambda _: None)):
            return self._send(request)

    def attempt_in_place(
        self, variables: dict[str, str], recipe: Recipe, steps: Sequence[Step], place: Request
    ) -> AttemptResult:
        """Run the steps in one of the user's own environments. `place` has their folder, and what protects it."""
        return self._send(self._make_request(BuiltEnvironment("", Lock(), variables, ""), recipe, steps) | place)

    def can_mount(self, place: Request) -> bool:
        """Return whether the overlays of a request can be mounted here."""
        return "protect" not in self._supervisors.send(Request(steps=[], env={}) | place).missing_isolation

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str], *, gdb: bool = False) -> int:
        """Run a command on the user's terminal, and return its exit code.

        It runs in a full copy of the environment, since hard links would carry an edit into other environments.
        """
        from envdoctor.supervisor.setup.machine_setup import disable_core_dumps  # slow to import

        def build_copy() -> BuiltEnvironment:
            context = BuildContext(recipe, log.info)
            return EnvironmentBuilder(self._resolvers, self._supervisors, context, protected=False).build()

        private = build_copy()
        variables = self._variables(private, recipe)
        variables |= {"TERM": os.environ.get("TERM", "dumb"), "PYTHONDONTWRITEBYTECODE": "1"}
        if gdb:
            variables[GDB_VARIABLE] = str(self._install_gdb())
        with (
            tempfile.TemporaryDirectory(prefix="envdoctor-") as scratch,
            rebuild_if_modified(Path(private.handle), build_copy),
        ):
            folder = create_workdir(scratch, self._file_paths(recipe), variables)
            for name in recipe.unset_env:
                variables.pop(name, None)
            log_command(command)
            disable_core_dumps()
            words = _wrap_command(recipe.machine, scratch, ["bash", "-c", 'exec "$@"', "bash", *command])
            code = _run_on_terminal(words, folder, variables)
        return code if code >= 0 else 128 - code

    def close(self) -> None:
        """Stop all supervisors."""
        self._supervisors.close()

    def _create_builder(self, recipe: Recipe, progress: Progress) -> EnvironmentBuilder:
        with self._first_use:
            protected = self._has_overlays
        context = BuildContext(recipe, progress)
        return EnvironmentBuilder(self._resolvers, self._supervisors, context, protected=protected)

    def _make_request(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> Request:
        with self._first_use:
            libraries = self._libraries if recipe.trace else None
        return Request(
            steps=list(steps),
            env=self._variables(environment, recipe),
            unset=list(recipe.unset_env),
            machine=recipe.machine,
            shm=recipe.machine.get("shm"),
            scratch=tempfile.gettempdir(),
            files=self._file_paths(recipe),
            watch=recipe.watched_folders,
            libraries=libraries,
            offline=not recipe.network,
            memory=recipe.memory,
        )

    def _install_gdb(self) -> Path:
        if sys.platform != "linux":
            raise Unavailable("--gdb needs Linux. Use it with --engine docker.")
        packages = solve_gdb(self._resolvers, host_target().subdir)
        return install_tools(self._resolvers, packages)

    def _variables(self, environment: BuiltEnvironment, recipe: Recipe) -> dict[str, str]:
        return attempt_variables(environment, recipe, _install_missing_data(self._resolvers, recipe.machine))

    def _file_paths(self, recipe: Recipe) -> dict[str, str]:
        return {name: str(self._resolvers.files.path(file)) for name, file in recipe.files.items()}

    def _send(self, request: Request) -> AttemptResult:
        reply = self._supervisors.send(request)
        return to_attempt_result(reply, list(_list_caveats(request, reply)))

    @cached_property
    def _has_overlays(self) -> bool:
        """Return whether overlays can be mounted here. The first use also warns that this is not a sandbox."""
        log.info("The local engine is not a sandbox: a repro runs as you, and can read and write your files.")
        return self.can_mount(Request(scratch=tempfile.gettempdir(), protect=[str(self._resolvers.settings.cache)]))

    @cached_property
    def _libraries(self) -> str | None:
        """Return the folder of the libraries that read stacks, or None if they cannot be installed."""
        if sys.platform != "linux":
            return None
        with suppress(SetupError):
            packages = solve_stack_readers(self._resolvers, host_target().subdir)
            return str(install_tools(self._resolvers, packages) / "lib")
        return None


def _run_on_terminal(words: list[str], folder: str, variables: dict[str, str]) -> int:
    """Run a command and return its code. A terminal's Ctrl-C is left to the command, since gdb goes on after it."""
    previous = signal.getsignal(signal.SIGINT)
    if os.isatty(0):
        signal.signal(signal.SIGINT, lambda *_: None)  # the command would inherit SIG_IGN
    try:
        return subprocess.run(words, cwd=folder, env=variables).returncode
    finally:
        signal.signal(signal.SIGINT, previous)


def _list_caveats(request: Request, reply: Reply) -> Iterator[str]:
    if "offline" in reply.missing_isolation:
        yield "The network was not cut off: this machine allows no network namespace."
    if any("AF_UNIX path too long" in step.output for step in reply.steps) and "TMPDIR" not in request["env"]:
        yield "A socket's path was too long, perhaps because of envdoctor's TMPDIR. Try `env: {TMPDIR: /tmp}`."
    if request["memory"] and sys.platform != "linux":
        yield "The memory cap was not enforced: the local engine can do that on Linux only."
    if not request["libraries"] and any(step.deaths and step.traced for step in reply.steps):
        yield "No stack was read: elfutils could not be fetched from conda-forge."


def _install_missing_data(resolvers: Resolvers, settings: dict[str, str]) -> dict[str, str]:
    """Install the locale or time zone that this machine lacks in the cache, and return the variables for it."""
    variables = {}
    locale, zone = settings.get("locale"), settings.get("timezone")
    if locale and not has_locale(locale):
        key = content_hash("locale", locale, platform.libc_ver())
        folder = get_or_build(resolvers.settings.cache, key, lambda folder: _compile_locale(locale, folder))
        variables["LOCPATH"] = str(folder)
    if zone and not has_timezone(zone, {}):
        variables["TZDIR"] = str(install_timezones(resolvers, zone))
    return variables


def _wrap_command(settings: dict[str, str], scratch: str, words: list[str]) -> list[str]:
    """Return a command that applies the settings as the supervisor does, and then runs `words`."""
    if not settings:
        return words
    code = f"from supervisor.setup.machine_setup import execute; execute({settings}, {scratch!r})"
    return [*python_command(sys.executable, SUPERVISOR_PARENT, code), *words]


def _compile_locale(name: str, folder: Path) -> None:
    command = ["bash", "-c", compile_locale_script(name)]
    advice = "Install the locale on this machine, or use Docker."
    env = {"PATH": SYSTEM_PATH}
    done = run_program(command, _COMPILE_SECONDS, advice, name="localedef", cwd=folder, env=env, umask=0o022)
    if done.returncode:
        raise Unavailable(
            f"locale cannot be set to {name}: this machine has no source for it; on Debian, install locales",
            done.stderr,
        )
