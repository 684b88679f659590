"""Releases whose support has ended. A proxy on loopback plays the usual mirrors and the archives."""

import hashlib
import subprocess
import threading
import urllib.error
import urllib.request
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from envdoctor.engines.choose import connect_to_docker
from envdoctor.engines.common import BuildContext
from envdoctor.engines.docker import bases
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.matrix.recipe import Recipe

DEBIAN, SECURITY = "http://deb.debian.org/debian", "http://security.debian.org/debian-security"
ARCHIVE = "http://archive.debian.org/debian"
LIST = "\n".join(
    f"deb [trusted=yes] {source} main"
    for source in (f"{DEBIAN} old", f"{DEBIAN} old-updates", f"{SECURITY} old/updates")
)
STANZAS = "\n".join(
    f"Types: deb\nURIs: {url}\nSuites: {suites}\nComponents: main\nTrusted: yes\n"
    for url, suites in ((DEBIAN, "old old-updates"), (f"{DEBIAN}-security", "old-security"))
)


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body = self.server.answer(self.path)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.requests, server.files = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.answer = lambda url: (200, server.files[url]) if url in server.files else (404, b"")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish(proxy, docker_user, docker_client):
    """Put a suite with one version of the package `relic` at an address. Its lists have expired, as an archive's do."""

    def publish(url, suite, version, *, expired=True, pool=True):
        control = f"Package: relic\nVersion: {version}\nArchitecture: all\nMaintainer: none\nDescription: none\n"
        root = docker_user.write("relic/DEBIAN/control", control).parent.parent
        (root / "DEBIAN").chmod(0o755)
        subprocess.run(["dpkg-deb", "-Zgzip", "--build", root], check=True, capture_output=True)
        deb = root.with_suffix(".deb").read_bytes()
        packages = f"{control}Filename: {version}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
        path = f"main/binary-{docker_client.version()['Arch']}/Packages"
        release = (
            f"Suite: {suite}\nDate: Sat, 01 Jan 2000 00:00:00 UTC\n"
            f"Valid-Until: Sat, 01 Jan {2005 if expired else 2101} 00:00:00 UTC\n"
            f"SHA256:\n {hashlib.sha256(packages.encode()).hexdigest()} {len(packages)} {path}\n"
        )
        proxy.files[f"{url}/dists/{suite}/Release"] = release.encode()
        proxy.files[f"{url}/dists/{suite}/{path}"] = packages.encode()
        if pool:
            proxy.files[f"{url}/{version}.deb"] = deb

    return publish


@pytest.fixture
def install(proxy, docker_user, docker_client):
    """Return the cell that installs a package on a new base with the given sources."""
    parent = docker_user.run("run: 'true'", "--out", "parent").cell["lock"]["base"]
    name = f"envdoctor-tests-{uuid.uuid4().hex[:8]}"

    def install(sources, package="relic"):
        file = "old.list" if sources.startswith("deb ") else "old.sources"
        script = 'cd /etc/apt; rm -f sources.list sources.list.d/*; echo "$1" > "sources.list.d/$0"'
        container = docker_client.containers.create(parent, ["sh", "-c", script, file, sources], network_mode="none")
        container.start()
        container.wait()
        container.commit(name, "1")
        container.remove()
        no_mirror = docker_user.write("apt.conf", 'Dir::Etc::sourcelist "none"; Dir::Etc::sourceparts "none";')
        matrix = f"base: {name}:1\napt: {package}\nrun: 'true'"
        return docker_user.run(matrix, http_proxy=proxy.url, HTTP_PROXY=None, APT_CONFIG=no_mirror).cell

    yield install
    docker_client.images.remove(f"{name}:1")


def test_a_release_that_is_gone_comes_from_the_archive_with_its_updates(publish, install):
    publish(ARCHIVE, "old", "1")
    publish(f"{ARCHIVE}-security", "old/updates", "2")
    cell = install(LIST)
    assert (cell["outcome"], cell["lock"]["apt"]) == ("pass", {"relic": "2"})


@pytest.mark.parametrize("expired", [False, True])
@pytest.mark.slow
def test_security_updates_that_are_gone_and_not_yet_archived_are_left_out(publish, install, expired):
    for suite in ("old", "old-updates"):
        publish(DEBIAN, suite, "1", expired=False)
    publish(f"{DEBIAN}-security", "old-security", "2", expired=expired, pool=False)
    publish(ARCHIVE, "old", "1")
    cell = install(STANZAS)
    assert (cell["outcome"], cell["lock"]["apt"]) == ("pass", {"relic": "1"})


@pytest.mark.slow
def test_a_refusal_without_all_suites_is_no_refusal(publish, install):
    publish(ARCHIVE, "old", "1")
    cell = install(LIST, "relic=2")
    assert cell["outcome"] == "unavailable"
    assert "lacks old-updates and old/updates" in cell["summary"]


@pytest.mark.slow
def test_ubuntu_has_an_archive_too(publish, install):
    publish("http://old-releases.ubuntu.com/ubuntu", "old", "1")
    assert install("deb [trusted=yes] http://archive.ubuntu.com/ubuntu/ old main")["outcome"] == "pass"


@pytest.mark.slow
def test_a_release_that_is_nowhere_is_unavailable(publish, install):
    publish(f"{ARCHIVE}-security", "old/updates", "2")
    cell = install(LIST)
    assert cell["outcome"] == "unavailable"
    assert "The archive of old releases failed too" in cell["summary"]


@pytest.mark.slow
def test_an_outage_does_not_lead_to_the_archive(proxy, install):
    proxy.answer = lambda url: (503, b"")
    assert install(LIST)["outcome"] == "unavailable"
    assert proxy.requests and not any(url.startswith(ARCHIVE) for url in proxy.requests)


@pytest.mark.slow
def test_mmdebstrap_makes_a_base_from_the_archive(proxy, docker_client, monkeypatch):
    """The archive is played with the signed files of a release that is still on the usual mirrors."""
    opener = urllib.request.build_opener()

    def answer(url):
        if not url.startswith(f"{ARCHIVE}/"):
            return 404, b""
        try:
            with opener.open(url.replace(ARCHIVE, DEBIAN), timeout=60) as response:
                return 200, response.read()
        except urllib.error.HTTPError as error:
            return error.code, b""

    proxy.answer = answer
    monkeypatch.setattr(bases.apt_settings, "proxy_variables", lambda: {"http_proxy": proxy.url})
    tag, context = f"test-{uuid.uuid4().hex[:8]}", BuildContext(Recipe(run="true"), print)
    with closing(SupervisorPool()) as supervisors:
        bases.bootstrap(connect_to_docker(), supervisors, "bookworm", docker_client.version()["Arch"], tag, context)
    try:
        show = ["cat", "/etc/apt/sources.list"]
        sources = docker_client.containers.run(f"{bases.BASES}:{tag}", show, network_mode="none", remove=True)
    finally:
        docker_client.images.remove(f"{bases.BASES}:{tag}")
    assert sources.decode().splitlines() == [f"deb {ARCHIVE} bookworm main", f"deb {ARCHIVE} bookworm-updates main"]
