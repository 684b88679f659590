"""Run jobs and commands in containers of the user's images. No image is built or changed."""

import logging
import re
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from envdoctor.engines.cache import lock_cache
from envdoctor.engines.choose import INSTALL_ADVICE, connect_to_docker
from envdoctor.engines.common import AttemptResult, BuildContext, Resolvers
from envdoctor.engines.docker import tools_volume
from envdoctor.engines.docker.bases import Base
from envdoctor.engines.docker.client import engine_errors
from envdoctor.engines.docker.engine import MAX_PROCESSES, DockerEngine
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable
from envdoctor.matrix.recipe import Recipe
from envdoctor.settings import Settings
from envdoctor.supervisor.installed import Records
from envdoctor.supervisor.protocol import Request, Step
from envdoctor.util.fs import extract_files

T = TypeVar("T")
STORE = "/.envdoctor-store"
INPUTS = "/.envdoctor-inputs"
_JOB_SECONDS = 3600  # a job may read every file of a large image
_SCRATCH = "/.envdoctor-scratch"
_WORK = f"{_SCRATCH}/work"
_PACKED = "/.envdoctor-packed.tar"
_PYTHON = [f"{tools_volume.MOUNT}/bin/python", "-I", "-S", "-B", "-X", "utf8", "-c"]
_SET_PATH = f"import sys; sys.path += ['{tools_volume.MOUNT}/code', '{INPUTS}']"
_RUN_JOB = [*_PYTHON, f"{_SET_PATH}; from inside.main import run_job; run_job('{INPUTS}/job.json')"]

log = logging.getLogger(__name__)


class User(Struct, frozen=True):
    """The user that an image runs as."""

    uid: int
    gid: int
    groups: list[int]
    home: str


class ImageFacts(Struct, frozen=True):
    """What a container of an image says about itself."""

    user: User
    machine: dict[str, str]
    python: str | None
    python_path: list[str]
    interpreter: str | None
    prefix: str | None
    records: Records


class Image(Struct, frozen=True):
    """One of the user's images. `variables` are its own, secret ones too."""

    base: Base
    variables: dict[str, str]
    has_entrypoint: bool
    probe: ImageFacts


class FileChanges(Struct):
    """What to change in a container before the command runs, in this order."""

    remove: list[str] = []
    # Each maps a path in the container to where it comes from, or to what it points to.
    copy: dict[str, str] = {}
    links: dict[str, str] = {}
    # Files and folders of packages. Their bytecode, and the folders that they leave empty, go too.
    uninstall: list[str] = []
    # An unpacked wheel in the container → the site-packages folder that it goes into.
    wheels: dict[str, str] = {}
    ldconfig: bool = False


class PackedFile(Struct, frozen=True):
    """A file that was copied out of an image: where its links lead, and the package that installed it."""

    real_path: str
    owner: str | None


class ImageRunner:
    """A connection to the engine, and the containers that were made through it."""

    def __init__(self, settings: Settings) -> None:
        try:
            self._client = connect_to_docker()
        except Unavailable as outage:
            raise Unavailable(f"An image needs a container engine. {outage} {INSTALL_ADVICE}") from None
        self._engine = DockerEngine(self._client, Resolvers.create(settings))
        self._containers = self._engine.containers
        self._store: str | None = None
        self._held = ExitStack()
        self._held.enter_context(lock_cache(settings.cache))

    def open_image(self, name: str) -> Image:
        """Find and probe an image. One that the engine has is never pulled, since that would move the user's tag."""
        context = BuildContext(Recipe(run=""), log.info)
        try:
            with engine_errors():
                stored = self._client.image(name)
                base = self._engine.bases.get(stored["Id"] if stored else name, None, context)
                config = (stored or self._client.inspect_image(base.id))["Config"]
        except SetupError as error:
            reason = re.sub(r"^base \S+", "it", error.summary).removesuffix("; choose another base")
            raise EnvdoctorError(f"Cannot use the image {name}: {reason}.") from None
        variables = dict(item.partition("=")[::2] for item in config.get("Env") or ())
        probe = self.run_job(base, {"job": "probe"}, ImageFacts, user=None)
        return Image(base, variables, bool(config.get("Entrypoint")), probe)

    def run_job(self, base: Base, arguments: dict[str, Any], answer_type: type[T], user: str | None = "0:0") -> T:
        """Run a job of `inside.main` in a new container, and return its answer. No `user` is the image's own."""
        with engine_errors(), self._create(base, arguments, {}, user, {}) as container:
            return self._read_answer(container, answer_type)

    def copy_out(self, base: Base, paths: Sequence[str], root: Path) -> dict[str, PackedFile]:
        """Copy those of the paths that an image has to the same paths under `root`. Return the files among them."""
        job = {"job": "pack", "paths": paths, "archive": _PACKED}
        with engine_errors(), self._create(base, job, {}, "0:0", {}) as container:
            packed = self._read_answer(container, dict[str, PackedFile])
            # The engine sends the archive inside another.
            with (
                self._containers.download(container, _PACKED) as outer,
                tarfile.open(fileobj=outer.extractfile(_PACKED[1:])) as archive,
            ):
                extract_files(archive, root)
        return packed

    def create_store(self, base: Base) -> None:
        """Give later containers a shared volume at STORE.

        It belongs to a container that never starts, so it is removed with the containers of a run that was killed.
        """
        with engine_errors():
            holder = self._held.enter_context(self._containers.create(base.id, ["true"], volumes=[STORE]))
            mounts = self._client.api.inspect_container(holder)["Mounts"]
        self._store = next(mount["Name"] for mount in mounts if mount["Destination"] == STORE)

    def attempt(
        self,
        image: Image,
        folder: Path,
        steps: Sequence[Step],
        *,
        variables: dict[str, str],
        user: User,
        changes: FileChanges,
        inputs: Mapping[str, Path],
        machine: dict[str, str] | None = None,
    ) -> AttemptResult:
        """Run the steps in a copy of `folder`, with the network. `machine` has settings that are not the image's."""
        plan = msgspec.to_builtins(changes) | {"job": "trial", "user": user, "scratch": _SCRATCH}
        plan["supervisor"] = tools_volume.SUPERVISOR
        env = {"HOME": user.home, "PYTHONFAULTHANDLER": "1"} | variables
        request = Request(steps=list(steps), env=env, scratch=_SCRATCH, cwd=_WORK, libraries=tools_volume.LIBRARIES)
        request["unset"] = [] if "TMPDIR" in env else ["TMPDIR"]
        options = {"network_mode": self._client.network}
        if machine:
            request["machine"] = machine
            options |= {"shm_size": machine["shm"].removesuffix("B")} if "shm" in machine else {}
        with engine_errors(), self._create(image.base, plan, {_WORK: folder, **inputs}, "0:0", options) as container:
            return AttemptResult(self._containers.send(container, request).steps, [])

    def close(self) -> None:
        """Remove every container, and the store."""
        self._engine.close()
        if self._store:
            # The engine keeps it if a trial was still using it when its container was removed.
            with suppress(SetupError), engine_errors():
                self._client.api.remove_volume(self._store)
        self._held.close()

    def _read_answer(self, container: str, answer_type: type[T]) -> T:
        output = self._containers.read_output(container, _JOB_SECONDS)
        try:
            return msgspec.json.decode(output.strip().rpartition("\n")[2], type=answer_type)
        except msgspec.DecodeError:
            raise SetupError(f"The image could not be read: {output.strip()[-300:]}", output) from None

    @contextmanager
    def _create(
        self, base: Base, job: dict[str, Any], inputs: Mapping[str, Path], user: str | None, options: Mapping[str, str]
    ) -> Iterator[str]:
        binds = [f"{self._engine.tools.get_or_create(base, log.info)}:{tools_volume.MOUNT}:ro"]
        if self._store:
            binds.append(f"{self._store}:{STORE}:{'rw' if job['job'] == 'save' else 'ro'}")
        host = {"binds": binds, "pids_limit": MAX_PROCESSES, **options}
        with tempfile.NamedTemporaryFile() as file:
            file.write(msgspec.json.encode(job))
            file.flush()
            code = {f"{INPUTS}/inside/{path.name}": path for path in Path(__file__).with_name("inside").glob("*.py")}
            files = {f"{INPUTS}/job.json": Path(file.name), **code, **inputs}
            with self._containers.create(base.id, _RUN_JOB, host, files, user=user) as container:
                yield container
