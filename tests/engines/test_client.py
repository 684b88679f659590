"""The real SDK against a stand-in, for engines that cannot run here and for faults that are slow to cause."""

import json
import os
import socket
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

import docker
import pytest

from envdoctor.engines import choose
from envdoctor.engines.docker import containers
from envdoctor.engines.docker.checks import check_reach, find_loopback_addresses, list_troubles
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.pull import pull_image
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from tests.support.command import stretch

pytestmark = pytest.mark.integration
NAME = "docker.io/library/debian:typo"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        engine = self.server
        path = self.path.partition("?")[0]
        engine.requests.append(path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if any(part in path for part in engine.stalls):
            engine.closed.wait(300)
            return
        self.send_response(200)
        self.end_headers()
        if path.endswith("/_ping"):
            self.wfile.write(b"OK")
        elif path.endswith("/attach"):
            engine.closed.wait(300)
        else:
            self.wfile.write(json.dumps(engine.answers.get(path.rpartition("/")[2], {})).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def home(monkeypatch):
    # Not pytest's own folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name in list(os.environ):
            if name.startswith(("DOCKER_", "PIP_", "UV_", "XDG_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", folder)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        yield Path(folder)


@contextmanager
def serve(path):
    """Answer as Docker 29 does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ThreadingUnixStreamServer(str(path), Handler) as engine:
        engine.address, engine.requests, engine.stalls, engine.closed = f"unix://{path}", [], [], threading.Event()
        engine.answers = {
            "version": {"ApiVersion": "1.52", "MinAPIVersion": "1.44", "Version": "29", "Os": "linux", "Arch": "arm64"},
            "info": {"Name": socket.gethostname(), "MemoryLimit": True, "PidsLimit": True},
            "networks": [{"Name": "bridge"}],
        }
        threading.Thread(target=engine.serve_forever, args=[0.01], daemon=True).start()
        yield engine
        engine.closed.set()
        engine.shutdown()


@pytest.fixture
def engine(home):
    with serve(home / "socket") as engine:
        yield engine


@pytest.fixture
def impatient(engine, monkeypatch):
    """A client whose time limits are short."""
    client = Client(engine.address)
    monkeypatch.setattr("envdoctor.engines.docker.client.SHORT_TIMEOUT", stretch(0.3))
    client.timeout = stretch(0.4)
    return client


def test_the_api_version_is_the_engines_own(engine):
    assert Client(engine.address).inspect_image("name") == {"Config": {}}
    assert engine.requests == ["/version", "/v1.52/version", "/v1.52/images/name/json"]


@pytest.mark.parametrize(
    ("message", "kind", "advice"),
    [
        (f'failed to resolve reference "{NAME}": {NAME}: not found', Uninstallable, "check the name and the tag"),
        (f'failed to resolve reference "{NAME}": failed to do request: dial tcp: no such host', Unavailable, "network"),
        ("pull access denied for a, repository does not exist", Unavailable, "check the name, or run `docker login`"),
    ],
)
def test_an_error_of_docker_hub_is_read_from_error_detail(engine, message, kind, advice):
    engine.answers["create"] = {"errorDetail": {"message": message}}
    with pytest.raises(kind, match=f"base debian:typo cannot be pulled.*{advice}"):
        pull_image(Client(engine.address), NAME, "linux/amd64", 20)


@pytest.mark.parametrize(
    "call",
    [lambda api: api.build(fileobj=BytesIO(b"FROM a")), lambda api: api.import_image_from_data(b"a")],
    ids=["build", "import"],
)
def test_one_request_that_stalls_does_not_stop_the_next(engine, impatient, call):
    engine.stalls = ["/build", "/images/create"]
    with pytest.raises(SetupError, match="did not finish POST"):
        call(impatient.api)
    assert impatient.info


def test_after_the_engine_stalls_nothing_else_waits(engine, impatient):
    engine.stalls = ["/"]
    for _ in range(3):
        with pytest.raises(SetupError, match="does not reply; restart it"):
            impatient.image("name")
    assert engine.requests[2:] == ["/v1.52/images/name/json", "/v1.52/_ping"]


@pytest.mark.parametrize(("stalls", "seconds", "cause"), [(["_ping"], 600, "restart it"), ([], 0.1, "gave no reply")])
def test_a_silent_container_is_given_up(engine, impatient, monkeypatch, stalls, seconds, cause):
    monkeypatch.setattr(containers, "_PING_SECONDS", 0.05)
    engine.stalls = stalls
    with pytest.raises(SetupError, match=cause), engine_errors():
        containers.Containers(impatient).read_output("name", seconds)


def test_windows_containers_are_refused(engine):
    engine.answers["version"]["Os"] = "windows"
    with pytest.raises(Unavailable, match="switch it to Linux containers"):
        Client(engine.address)


def test_a_socket_that_the_user_may_not_open_names_the_group(engine, user):
    Path(engine.server_address).chmod(0)
    # Root may open any socket, until it gives up that right.
    through = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
    output = "".join(user.start("engines", through=through, DOCKER_HOST=engine.address).communicate())
    assert "usermod -aG docker" in " ".join(output.split())


@pytest.mark.skipif(find_spec("paramiko") is not None, reason="paramiko is installed")
def test_an_ssh_engine_names_the_missing_package():
    with pytest.raises(Unavailable, match="needs the package paramiko"):
        Client("ssh://127.0.0.1:1")


def test_a_damaged_login_is_named(engine, home, monkeypatch):
    (home / "config.json").write_text('{"auths": {"example.org": {"auth": "x"}}}')
    monkeypatch.setenv("DOCKER_CONFIG", str(home))
    with pytest.raises(Unavailable, match=r"config\.json is damaged"):
        Client(engine.address)


@pytest.mark.parametrize("path", [".docker/run/docker.sock", ".colima/default/docker.sock", "runtime/docker.sock"])
def test_a_socket_in_the_users_folders_is_found(home, monkeypatch, path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "runtime"))
    with serve(home / path) as engine:
        assert engine.address in list(choose._list_addresses())


def test_a_context_is_followed_and_a_mistyped_one_is_refused(engine, home, monkeypatch):
    (home / ".docker").mkdir()
    (home / ".docker/config.json").write_text('{"currentContext": "desktop-linux"}')
    docker.ContextAPI.create_context("desktop-linux", host=engine.address)
    assert choose.connect_to_docker().name == "docker 29"
    monkeypatch.setenv("DOCKER_CONTEXT", "desktop")
    with pytest.raises(Unavailable, match="desktop, which does not exist"):
        choose.connect_to_docker()


@pytest.mark.parametrize(
    ("info", "networks", "troubles"),
    [
        ({}, [], []),
        ({"Name": "docker-desktop"}, ["bridge"], ["may be unable to reach the proxy"]),
        ({"SecurityOptions": ["name=userns"]}, ["bridge"], ["cannot reach the proxy"]),
        ({"SecurityOptions": ["name=userns"]}, ["other"], ["cannot reach the proxy", "it has no bridge"]),
        ({"MemoryLimit": False, "PidsLimit": False}, [], ["limit memory", "limit the number of processes"]),
    ],
)
def test_troubles_are_found_before_a_run(engine, monkeypatch, info, networks, troubles):
    engine.answers["info"] |= info
    engine.answers["networks"] = [{"Name": name, "Driver": "bridge"} for name in networks]
    monkeypatch.setenv("https_proxy", "http://localhost:3128")
    for expected, found in zip(troubles, list_troubles(Client(engine.address)), strict=True):
        assert expected in found


def test_only_loopback_urls_are_found():
    settings = ["http://a:b@localhost:81/x https://127.0.0.2", "socks5://[::1]:9", "http://localhost.example.org"]
    assert find_loopback_addresses(settings) == [("127.0.0.2", 443), ("::1", 9), ("localhost", 81)]


def test_a_package_that_may_be_in_an_unseen_folder_is_unavailable(tmp_path):
    (tmp_path / "a.whl").touch()
    with pytest.raises(Unavailable, match="cannot read a package index that is a folder"):
        check_reach("No solution found", [], [tmp_path], lambda script: False)
    check_reach("No solution found", [], [tmp_path], lambda script: True)
    check_reach("gcc failed", [], [tmp_path], lambda script: False)
