import os
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from envdoctor.engines.docker.bases import BASES
from tests.faults.gate import Gate
from tests.faults.namespaces import Disk, Namespaces, PrivateEngine
from tests.faults.runs import Run
from tests.support.command import User


def create_cache_with_shared_downloads(folder):
    """Create a cache that shares only its downloads with the usual one. Never run `clean --downloads` on it."""
    folder.mkdir()
    for name in ("packages", "answers"):
        shared = Path(os.environ["ENVDOCTOR_CACHE"], name)
        shared.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(shared)
    return folder


@pytest.fixture(autouse=True)
def kill_leftover_runs():
    yield
    while Run.started:
        Run.started.pop().signal(signal.SIGKILL)


@pytest.fixture
def user(tmp_path):
    """A user of the local engine. Its processes can be found by their TMPDIR."""
    (tmp_path / "tmp").mkdir()
    return User(
        tmp_path,
        {"TMPDIR": tmp_path / "tmp", "ENVDOCTOR_CACHE": create_cache_with_shared_downloads(tmp_path / "cache")},
    )


@pytest.fixture
def client(anywhere, request):
    """The Docker client of the engine that `anywhere` uses, or None for the local engine."""
    return request.getfixturevalue("docker_client") if anywhere.engine == "docker" else None


@pytest.fixture
def gate():
    with closing(Gate()) as gate:
        yield gate


@pytest.fixture
def small_disk(tmp_path):
    with closing(Namespaces("--mount")) as namespaces:
        yield Disk(namespaces, tmp_path / "disk", "8m")


@pytest.fixture(scope="session")
def private_engine():
    # Not pytest's own folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, closing(PrivateEngine(Path(folder))) as engine:
        yield engine


@pytest.fixture
def engine(private_engine, docker_client, tmp_path_factory):
    """A running engine that may be broken and cleaned, with the default base from the usual engine."""
    private_engine.start()
    private_engine.disk.leave_free(1 << 30)
    api, tag = private_engine.client.api, f"debian-bookworm-{docker_client.version()['Arch']}"
    if not api.images(f"{BASES}:{tag}"):
        base = User(tmp_path_factory.mktemp("base"), engine="docker").run("run: 'true'").cell["lock"]["base"]
        list(api.load_image(docker_client.api.get_image(base)))
        api.tag(base, BASES, tag)
    return private_engine


@pytest.fixture
def engine_user(user, engine):
    """The only user of that engine."""
    return User(user.folder, user.env | {"DOCKER_HOST": engine.address, "DOCKER_CONTEXT": None}, "docker")
