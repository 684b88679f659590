"""A cell's finished recipe: every template rendered, every scalar converted. Results store these."""

from typing import Annotated

from msgspec import Meta, Struct

DEFAULT_BASE = "debian:bookworm-slim"
DEFAULT_PYTHON = "3.12"
# As `python`: the interpreter that the base image or the machine already has.
SYSTEM_PYTHON = "system"
HIGHEST = "highest"
RESOLUTIONS = (HIGHEST, "lowest", "lowest-direct")
PUBLISH = ("always", "needed", "never")

Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{20,64}\Z")]


class Record(Struct, frozen=True, omit_defaults=True):
    """Plain data that is stored without its defaults. Changing a default therefore changes the stored format."""


class FileRef(Record, frozen=True):
    """A local path with the digest of its content, a download, or a git checkout."""

    path: str | None = None
    digest: Digest | None = None
    url: str | None = None
    sha256: Digest | None = None
    git: str | None = None
    ref: str | None = None
    submodules: bool = True
    # One of PUBLISH, for a local path.
    publish: str | None = None
    # It stands for the git history of the folder at `path`, and not for its files.
    is_history: bool = False

    @property
    def content_id(self) -> str | None:
        """What tells this content from any other. A git ref must be pinned."""
        return self.digest or self.sha256 or (self.ref if self.submodules else f"{self.ref} without submodules")


class LocalPackage(Record, frozen=True):
    """A wheel, a source archive or a project folder named under `pip`."""

    name: str
    file: FileRef
    extras: str = ""
    # The name that a project declares.
    project: str | None = None
    # For a project whose build asks git.
    history: FileRef | None = None


class Requirements(Record, frozen=True):
    """The `pip` key, with every `-r` and `-c` file read in."""

    named: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    local: tuple[LocalPackage, ...] = ()
    # Under a low resolution: the packages that an axis has at `latest`.
    newest: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.named or self.local)


class EnvironmentSpec(Record, frozen=True):
    """The keys that change the environment."""

    base: str | None = None
    platform: str | None = None
    apt: tuple[str, ...] = ()
    python: str | None = None
    conda: tuple[str, ...] = ()
    pip: Requirements = Requirements()
    pip_wheels_only: bool = False
    pip_isolation: bool = True
    pip_index: tuple[str, ...] = ()
    as_of: str | None = None
    sources: dict[str, FileRef] = {}
    setup: tuple[str, ...] = ()
    dockerfile: str | None = None
    resolution: str = HIGHEST

    @property
    def container_keys(self) -> list[str]:
        """The keys in use that need a container engine."""
        return [key for key in ("base", "platform", "apt", "dockerfile") if getattr(self, key)]


class MeasureSpec(Record, frozen=True):
    """One entry of `measure`. The first group of `match` is the value, and `util.units` reads `tolerance`."""

    match: str
    tolerance: str | None = None


class Recipe(Record, frozen=True):
    """Everything that is needed to run one cell."""

    run: str
    environment: EnvironmentSpec = EnvironmentSpec()
    setup_timeout: float = 3600
    files: dict[str, FileRef] = {}
    env: dict[str, str] = {}
    build: str | None = None
    output: str | None = None
    timeout: float = 600
    build_timeout: float = 600
    memory: int | None = None
    network: bool = False
    repeat: int | None = None
    trace: bool = True
    ignore_crashes: tuple[str, ...] = ()
    # Setting → its value, as `matrix.scalars` normalizes it.
    machine: dict[str, str] = {}
    # Variables that must not be set, not even by a default or by the image. None of them is in `env`.
    unset_env: tuple[str, ...] = ()
    # Globs, relative to the working folder.
    junit: str | None = None
    artifacts: tuple[str, ...] = ()
    measure: dict[str, MeasureSpec] = {}
    # Variables that come from the user's shell, so that their values are never stored.
    pass_env: tuple[str, ...] = ()

    def is_project(self, file: FileRef) -> bool:
        """Return whether a folder was named only as a whole project, which says nothing about each of its files."""
        if file.publish or not file.digest:
            return file.publish == "needed"
        is_package = any(package.file.digest == file.digest for package in self.environment.pip.local)
        return is_package or set(str(file.path).split("/")) <= {"", ".", ".."}

    @property
    def watched_folders(self) -> list[str]:
        """The names of the projects among `files`. An attempt records which of their files it reads."""
        return [name for name, file in self.files.items() if self.is_project(file)]

    @property
    def local_files(self) -> list[FileRef]:
        """The files and folders on this machine that the recipe uses."""
        files = [*self.files.values(), *self.environment.sources.values()]
        packages = [file for package in self.environment.pip.local for file in (package.file, package.history) if file]
        return [file for file in (*files, *packages) if file.digest]
