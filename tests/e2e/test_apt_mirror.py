"""The apt key on a machine whose own apt uses a mirror. This one, on loopback, redirects to Debian."""

import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Location", self.path.replace("/inside&out/", "http://deb.debian.org/debian/", 1))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(docker_user):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.status = [], 302
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        folder = docker_user.folder
        (folder / "lists/partial").mkdir(parents=True)
        url = f"http://127.0.0.1:{server.server_port}/inside&out"
        docker_user.write("sources.list", f"deb [signed-by={KEYS}] {url} bookworm-updates main")
        own = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none", "State::lists": "lists", "Cache": "."}
        settings = "".join(f'Dir::{key} "{folder / name}";\n' for key, name in own.items())
        docker_user.env = {"APT_CONFIG": docker_user.write("apt.conf", settings)}
        subprocess.run(["apt-get", "update"], env=docker_user.variables({}), check=True, capture_output=True)
        server.requests.clear()
        yield server
        server.shutdown()


@pytest.fixture
def base(docker_user, docker_client):
    """One that no earlier run has built on."""
    parent = docker_user.run("run: 'true'", "--out", "parent").cell["lock"]["base"]
    container = docker_client.containers.create(parent, "true", network_mode="none")
    name = f"envdoctor-tests-{uuid.uuid4().hex[:8]}"
    container.commit(name, "1")
    container.remove()
    yield f"{name}:1"
    docker_client.images.remove(f"{name}:1")


@pytest.mark.slow
def test_packages_come_from_the_mirror_which_leaves_no_trace(docker_user, mirror, base):
    address = f":{mirror.server_port}/inside"
    done = docker_user.run(f"base: {base}\napt: hello\nrun: hello; ! grep -rF '{address}' /etc /var /tmp")
    assert done.cell["outcome"] == "pass", docker_user.log(done.cell)
    assert any(path.startswith("/inside&out/pool/main/h/hello/") for path in mirror.requests)


@pytest.mark.slow
def test_a_mirror_that_lacks_the_release_is_passed_over(docker_user, mirror, base):
    mirror.status = 404
    done = docker_user.run(f"base: {base}\napt: hello\nrun: hello")
    assert (done.cell["outcome"], bool(mirror.requests)) == ("pass", True)
