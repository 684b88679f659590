"""The two sides of a diagnosis, and the interface of the trials that mix them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from envdoctor.doctor.lock_files import LockTool
from envdoctor.matrix.recipe import MeasureSpec, Recipe
from envdoctor.search.causes.model import Problem
from envdoctor.search.oracle import Run
from envdoctor.state import PYTHON, Difference, End, Key, State, list_differences
from envdoctor.util.package_syntax import CONDA, PIP, CommandWords
from envdoctor.util.versions import minor_version

# A state with this is the bad side after a fix.
FIX_LINE = Key("fix", "line")
_FIX_SETTINGS = Key("fix", "settings")
# The command that installs from the lock, if the fix changes that.
FIX_SYNC = Key("fix", "sync")
# The tests to run, as JSON, in the variable that the pytest plugin reads. A state with the other key runs them all.
ONLY_TESTS, WHOLE = Key("env", "ENVDOCTOR_ONLY_TESTS"), Key("tests", "whole")


class Side(Struct):
    """What is known about one environment. Only `read_sides` fills it in, and trials work on its `state`.

    A mapping is None where the side says nothing about that kind.
    """

    # As the user typed it.
    label: str
    # "search" stands in for a good side that was not given. "lock" is a real environment with a lock's versions.
    source: Literal["environment", "here", "listing", "lock", "snapshot", "image", "date", "search"]
    # As exact as it is known: "3.12" or "3.12.4".
    python: str | None = None
    # `pip` leaves out what conda or apt installed, and `conda` leaves out Python itself.
    pip: dict[str, str] | None = None
    conda: dict[str, str] | None = None
    apt: dict[str, str] | None = None
    env: dict[str, str] | None = None
    # By the names, and in the spelling, of a recipe's `machine` key.
    machine: dict[str, str] | None = None
    conda_builds: dict[str, str] = {}
    # For a package in `pip` that did not come from an index: the URL or absolute path to install it from.
    urls: dict[str, str] = {}
    # For a package in `pip` that belongs to a private index: that index.
    indexes: dict[str, str] = {}
    # The packages in `pip` or `conda` that cannot be had from their own source, each with the reason.
    unavailable: dict[str, str] = {}
    # Projects that are installed in editable mode, and their folders. They are not in `pip`.
    editable: dict[str, str] = {}
    # The real environment, where there is one: the path of its Python on this machine, or an image's name.
    interpreter: str | None = None
    image: str | None = None
    # The names among `env` that the user gave on the command line.
    added_env: list[str] = []
    # The values of the environment markers in which its trials differ from this machine.
    platform: dict[str, str] = {}
    # For a listing: it is from the user's repository; it is the lock that the project has now; it may have left out
    # setuptools, as pip freeze does; a package of it that cannot be installed is its failure.
    is_own: bool = False
    is_projects_lock: bool = False
    hides_installers: bool = False
    must_install: bool = False
    # Sentences for the user about what could not be read or carried over.
    notes: list[str] = []

    @property
    def state(self) -> State:
        """Return its Python, packages, variables and machine settings."""
        kinds = {"pip": self.pip, "conda": self.conda, "apt": self.apt, "env": self.env, "machine": self.machine}
        return State.of(python={"python": self.python}, **kinds)

    @property
    def is_real(self) -> bool:
        """Whether the command can be run in it as it is."""
        return self.source in ("environment", "here", "image", "lock")

    @property
    def is_strangers(self) -> bool:
        """Whether it may have come from someone else."""
        return self.source in ("listing", "lock", "snapshot") and not self.is_own

    def has_series_of(self, other: "Side") -> bool:
        """Return whether the two sides' Pythons, as far as they are known, take the same wheels."""
        return not (self.python and other.python) or minor_version(self.python) == minor_version(other.python)

    def describes(self, kind: str) -> bool:
        """Return whether the side says anything about a kind."""
        return getattr(self, kind) is not None


class FailedInstall(Struct, frozen=True):
    """A release that cannot be installed for a series of Python, and the failure that this is."""

    key: Key
    version: str
    python: str
    run: Run

    def is_in(self, state: State) -> bool:
        """Return whether a state has that release and that Python."""
        return state.get(self.key) == self.version and minor_version(state.get(PYTHON, self.python)) == self.python


class Trials(ABC):
    """Runs the command in states between two sides. It is thread-safe, and never changes a real environment."""

    # The kinds of which trials can apply every difference.
    covered: Collection[str] = ()
    # The rest is known once they are prepared. Whether the two ends have all that the sides describe:
    is_exact = True
    # The bad side's releases that cannot be installed, where the good side's can.
    failed_installs: Sequence[FailedInstall] = ()
    # The versions and settings of the two ends, unless they are two images.
    described: tuple[Side, Side] | None = None
    # A sentence for each thing that differs, or may differ, and that no trial can apply.
    notes: list[str]

    @abstractmethod
    def prepare(self, executor: Executor, opened: Mapping[End, list[str]]) -> Problem:
        """Set up the two ends, and return what there is to search. Raise SetupError if that cannot be done.

        `opened` has the files that the real environments' first runs opened.
        """

    @abstractmethod
    def run(self, state: State) -> Run:
        """Run the command once, and discard what it writes. Raise SetupError if it cannot be started."""

    def find_tools(self, keys: Collection[Key]) -> "Toolbox":
        """Return what a fix of these differences can use on the bad side."""
        return Toolbox()


def compare_sides(good: Side, bad: Side) -> list[Difference]:
    """Return what differs between two sides, for each kind that both of them describe."""
    kinds = [kind for kind in ("pip", "conda", "apt", "env", "machine") if good.describes(kind) and bad.describes(kind)]
    # Pythons are compared as far as both are known, so that 3.12 is the same as 3.12.4.
    numbers = zip(good.python.split("."), bad.python.split("."), strict=False) if good.python and bad.python else ()
    if any(one != other for one, other in numbers):
        kinds.append("python")
    return list_differences(good.state, bad.state, kinds)


class Reading(Struct, frozen=True):
    """A side, with the facts that matter only for some kinds of other side."""

    side: Side
    # The variables that are set, and whose values could be secrets.
    hidden: list[str] = []
    # The Python packages that conda installed, by their pip names.
    conda_as_pip: dict[str, str] = {}
    # The indexes that it allows for each pip package, where it says.
    indexes: dict[str, tuple[str, ...]] = {}
    # The channel of each conda package that is from neither conda-forge nor Anaconda, also under its pip name.
    channels: dict[str, str] = {}
    # It shows a package from a folder or a URL like any other.
    hides_sources: bool = False


class Fix(Struct, frozen=True):
    """Steps that undo causes. `settings` last only in their shell, and `advice` is for what no command here can do."""

    commands: list[str] = []
    settings: list[str] = []
    advice: list[str] = []
    # The folders in which the commands move or copy files. A trial must protect them.
    folders: list[str] = []

    def __add__(self, other: "Fix") -> "Fix":
        return Fix(*(list(dict.fromkeys(own + more)) for own, more in zip(astuple(self), astuple(other), strict=True)))

    @property
    def line(self) -> str:
        """Return the settings and the commands as one line for the shell."""
        return " && ".join([*self.settings, *self.commands])

    @property
    def text(self) -> str:
        """Return the advice, and then the line."""
        return "; then ".join(filter(None, [*self.advice, self.line]))

    def apply_to(self, state: State) -> State:
        """Return the state that stands for another after this fix."""
        folders = {Key("fix folder", folder): "changed" for folder in self.folders}
        return state.edit({FIX_LINE: self.line, _FIX_SETTINGS: " && ".join(self.settings) or None, **folders})


class Toolbox(Struct, frozen=True):
    """What a fix can use on the bad side. Of several ways, the first is the best."""

    pip: tuple[CommandWords, ...] = (PIP.commands,)
    conda: CommandWords | None = CONDA.commands
    # The lock file that owns the environment.
    lock: LockTool | None = None
    # Whether an installed package requires the user's project, which an installer could then take from an index.
    has_needed_project: bool = False
    # For a pip package that is not in the environment's own folder: the options that reach it.
    options: dict[str, str] = {}
    # For a Python package that conda has installed: its name there.
    conda_names: dict[str, str] = {}
    # The ways to undo a difference that is not a version or a setting.
    remedies: dict[Key, list[Fix]] = {}


def apply_fix(recipe: Recipe, state: State) -> Recipe:
    """Return a recipe that first runs the state's fix, if it has one."""
    if FIX_LINE not in state:
        return recipe
    run = f"{state[_FIX_SETTINGS]}\n{recipe.run}" if _FIX_SETTINGS in state else recipe.run
    # A fix must outlast the next sync.
    return replace(recipe, build=" && ".join(filter(None, [state[FIX_LINE], state.get(FIX_SYNC)])), run=run)


class Question(Struct, frozen=True):
    """What the user asked. `command` is a line for the shell."""

    good: str | None
    bad: str
    command: str
    good_python: str | None = None
    bad_python: str | None = None
    good_env: dict[str, str] = {}
    bad_env: dict[str, str] = {}
    timeout: float = 600
    measure: MeasureSpec | None = None
    # With no good side: the seconds for the search, and published results whose fixes it tries first.
    budget: float = 600
    known: tuple[str, ...] = ()
