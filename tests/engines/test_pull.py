"""Pulls and builds through the real SDK, against a stand-in for the engine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from io import BytesIO

import pytest

from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.pull import pull_image
from envdoctor.errors import Unavailable, Uninstallable

pytestmark = pytest.mark.integration
NAME = "docker.io/library/debian:typo"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"ApiVersion": "1.44", "Version": "29"})

    def do_POST(self):
        self.server.may_answer.wait(20)
        self.answer(self.server.event)

    def answer(self, content):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def engine():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.event, server.may_answer = {"status": "done"}, threading.Event()
        server.may_answer.set()
        server.connect = lambda: Client(f"tcp://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (f'failed to resolve reference "{NAME}": {NAME}: not found', Uninstallable),
        (f'failed to resolve reference "{NAME}": failed to do request: dial tcp: no such host', Unavailable),
        ("manifest for debian:typo not found: manifest unknown", Uninstallable),
    ],
)
def test_a_missing_tag_is_told_from_an_outage(engine, message, kind):
    engine.event = {"errorDetail": {"message": message}}
    with pytest.raises(kind, match="base debian:typo cannot be pulled"):
        pull_image(engine.connect(), NAME, "linux/amd64", 20)


def test_a_pull_that_stalls_ends(engine):
    engine.may_answer.clear()
    with pytest.raises(Unavailable, match="setup_timeout"):
        pull_image(engine.connect(), NAME, "linux/amd64", 0.1)


@pytest.mark.filterwarnings("ignore:docker-credential-missing")
@pytest.mark.parametrize("config", [{"credsStore": "missing"}, {"credHelpers": {"docker.io": "missing"}}])
def test_a_broken_credential_helper_stops_nothing(engine, tmp_path, monkeypatch, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    client = engine.connect()
    pull_image(client, NAME, "linux/amd64", 20)
    assert list(client.api.build(fileobj=BytesIO(b"FROM a"), decode=True)) == [engine.event]


@pytest.mark.skipif(find_spec("paramiko") is not None, reason="paramiko is installed")
def test_an_ssh_engine_names_the_missing_package():
    with pytest.raises(Unavailable, match="needs the package paramiko"):
        Client("ssh://127.0.0.1:1")
