"""A company's certificates and proxies work for every client. Servers, proxies and clients are real."""

import shutil
import subprocess
import uuid
from contextlib import closing
from datetime import datetime

import pytest
import trustme

from tests.support.apt import apt_base, serve_apt_archive
from tests.support.command import COMMAND
from tests.support.company import (
    CompanyServer,
    commit,
    run_http_proxy,
    run_socks_proxy,
    unused_port,
    without_network_settings,
)

pytestmark = pytest.mark.skipif(not (shutil.which("git") and shutil.which("curl")), reason="needs git and curl")
needs_tinyproxy = pytest.mark.skipif(not shutil.which("tinyproxy"), reason="needs tinyproxy")
slow = pytest.mark.slow
PASSWORD = "never_shown"
STORE = "/etc/ssl/certs/ca-certificates.crt"
CLIENTS = """
    axes:
      client:
        values:
          uv: {{python: system, pip: {name}}}
          rattler: {{conda: {name}}}
          requests: {{files: {{note: {{url: '{root}/files/note', sha256: {sha256}}}}}}}
          git: {{sources: {{code: {{git: '{root}/git/code', ref: main}}}}}}
          curl: {{setup: 'env; curl -fsS {root}/files/note # {name}'}}
    run: "true"
"""


@pytest.fixture(scope="module")
def authority(request):
    """The same one in every run, since each bundle gets its own tools volume on Docker."""
    stored = request.config.cache.get("envdoctor/authority", None)
    if not stored:
        new = trustme.CA()
        stored = [new.cert_pem.bytes().decode(), new.private_key_pem.bytes().decode()]
        request.config.cache.set("envdoctor/authority", stored)
    return trustme.CA.from_pem(*map(str.encode, stored))


@pytest.fixture
def server(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    with closing(CompanyServer(authority.issue_cert("127.0.0.1", "localhost"))) as server:
        server.repositories = tmp_path / "git"
        commit(server.repositories / "code", {"name": server.name})
        yield server


@pytest.fixture
def closed():
    """An address that only a proxy can make work."""
    return f"https://127.0.0.1:{unused_port()}"


def run_clients(user, server, root=None, **settings):
    """Run one cell for each client, with an empty cache and only these settings. Return the cells."""
    root = root or server.root
    user.env = without_network_settings(user.folder) | {
        "ENVDOCTOR_CACHE": user.folder / uuid.uuid4().hex,
        "ENVDOCTOR_NO_DOWNLOAD": None,
        "CONDA_CHANNEL_ALIAS": root,
        "PIP_INDEX_URL": f"{root}/simple",
        "UV_HTTP_RETRIES": "0",
    }
    done = user.run(CLIENTS.format(root=root, name=server.name, sha256=server.note_sha256), **settings)
    written = [path.read_text(errors="replace") for path in (user.folder / "reports").rglob("*") if path.is_file()]
    assert PASSWORD not in "".join([done.out, done.err, *written])
    return done.cells


def assert_all(cells, outcome, words=""):
    found = {name: (cell["outcome"], cell.get("summary", "")) for name, cell in cells.items()}
    assert found
    assert {name: cell for name, cell in found.items() if cell[0] != outcome or words not in cell[1]} == {}


def test_an_unknown_authority(user, server):
    assert_all(run_clients(user, server), "unavailable", "not trusted. Set SSL_CERT_FILE")


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"PIP_CONFIG_FILE": "pip.conf"}, id="pip.conf"),
        pytest.param({"CONDARC": "condarc"}, id=".condarc", marks=slow),
        pytest.param({"SSL_CERT_DIR": "."}, id="SSL_CERT_DIR", marks=slow),
        *(
            pytest.param({name: "company.pem"}, id=name, marks=slow)
            for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE")
        ),
    ],
)
def test_each_setting_reaches_each_client(user, server, settings):
    user.write("pip.conf", "[global]\ncert = ~/company.pem")
    user.write("condarc", "ssl_verify: ~/company.pem")
    assert_all(run_clients(user, server, **settings), "pass")


@slow
@pytest.mark.skipif(
    subprocess.run(f"unshare -rm test -f {STORE}", shell=True, capture_output=True).returncode,
    reason="needs a mount namespace and Debian's store",
)
def test_the_store_of_the_system(user, server, monkeypatch):
    wrapper = user.write(
        "with-store",
        f"""\
        #!/bin/sh
        exec unshare -rm sh -c 'mount --bind company.pem {STORE} && exec "$@"' - {COMMAND} "$@"
        """,
    )
    wrapper.chmod(0o755)
    monkeypatch.setattr("tests.support.command.COMMAND", str(wrapper))
    assert_all(run_clients(user, server), "pass")


@slow
@pytest.mark.parametrize(
    ("names", "dates", "words"),
    [("elsewhere.invalid", {}, "another name"), ("127.0.0.1", {"not_after": datetime(2020, 1, 1)}, "out of date")],
)
def test_a_certificate_that_trust_would_not_mend(user, server, authority, names, dates, words):
    with closing(CompanyServer(authority.issue_cert(names, **dates))) as wrong:
        cells = run_clients(user, wrong, SSL_CERT_FILE="company.pem")
    assert_all(cells, "unavailable", "certificate")
    del cells["client=git"]  # built with GnuTLS, it does not say what is wrong
    assert_all(cells, "unavailable", words)


@needs_tinyproxy
@pytest.mark.parametrize("setting", ["PIP_PROXY", pytest.param("HTTPS_PROXY", marks=slow)])
def test_an_http_proxy_with_a_password(user, server, closed, setting):
    with run_http_proxy(server, user.folder, f"ann:{PASSWORD}") as proxy:
        cells = run_clients(user, server, closed, PIP_CERT="company.pem", **{setting: f"ann:{PASSWORD}@{proxy}"})
    assert_all(cells, "pass")


@slow
@needs_tinyproxy
def test_an_http_proxy_that_lacks_its_password(user, server, closed):
    with run_http_proxy(server, user.folder, "ann:right") as proxy:
        assert_all(run_clients(user, server, closed, https_proxy=proxy), "unavailable", "The proxy needs a valid login")
        assert_all(run_clients(user, server, closed, https_proxy=f"ann:{PASSWORD}@{proxy}"), "unavailable", "proxy")


@pytest.mark.parametrize("scheme", ["socks5", pytest.param("socks5h", marks=slow)])
def test_a_socks_proxy(user, server, closed, scheme):
    with run_socks_proxy(server, f"ann:{PASSWORD}!") as proxy:
        cells = run_clients(
            user, server, closed, PIP_CERT="company.pem", all_proxy=f"{scheme}://ann:{PASSWORD}!@{proxy}"
        )
    assert_all(cells, "pass")


@slow
def test_a_socks_proxy_before_a_server_without_tls(user, server, index, closed):
    index.projects, index.files, index.fault = server.projects, server.files, server.fault
    with run_socks_proxy(index) as proxy:
        assert_all(run_clients(user, server, closed.replace("https", "http"), all_proxy=f"socks5h://{proxy}"), "pass")


@slow
def test_a_dead_proxy_is_blamed_unless_no_proxy_avoids_it(user, server):
    settings = {"https_proxy": f"http://ann:{PASSWORD}@127.0.0.1:{unused_port()}", "PIP_CERT": "company.pem"}
    assert_all(run_clients(user, server, **settings), "unavailable", "The proxy in https_proxy cannot be reached")
    assert_all(run_clients(user, server, NO_PROXY="127.0.0.1", **settings), "pass")


@slow
def test_a_trusted_host_needs_no_certificate(user, server):
    assert run_clients(user, server, PIP_TRUSTED_HOST="127.0.0.1")["client=uv"]["outcome"] == "pass"


@slow
def test_git_keeps_its_own_certificates(user, server):
    trustme.CA().cert_pem.write_to_path(user.folder / "other.pem")
    user.write(".gitconfig", f"[http]\nsslCAInfo = {user.folder}/company.pem")
    assert run_clients(user, server, PIP_CERT="other.pem")["client=git"]["outcome"] == "pass"


def test_check_uses_the_same_settings(user, server):
    user.env = without_network_settings(user.folder)
    assert "Set SSL_CERT_FILE" in user("check", f"{server.root}/results.json").err
    assert not server.requests
    user("check", f"{server.root}/results.json", PIP_CERT="company.pem")
    assert server.requests


@slow
@needs_tinyproxy
@pytest.mark.parametrize("route", ["direct", "http", "socks5h"])
def test_programs_in_a_build(anywhere, server, closed, route):
    """The bundle holds only the company's authority, and Python still comes from the public conda-forge."""
    root = server.root if route == "direct" else closed.replace("127.0.0.1", "localhost")
    server.files["-/ping"] = b"{}"
    programs = {
        "uv": f"{{pip: {server.name}}}",
        "pip": f"{{setup: pip install --retries 0 --disable-pip-version-check {server.name}}}",
        "curl": f"{{conda: curl, setup: 'curl -fsS {root}/files/note # {server.name}'}}",
        "npm": f"{{conda: nodejs=22, setup: 'npm ping --fetch-retries 0 --registry {root}/files # {server.name}'}}",
    }
    if route == "socks5h":
        del programs["pip"], programs["npm"]
    values = ", ".join(f"{name}: {keys}" for name, keys in programs.items())
    matrix = f"python: 3.11\naxes: {{program: {{values: {{{values}}}}}}}\nrun: 'true'"
    anywhere.env = without_network_settings(anywhere.folder) | {"PIP_INDEX_URL": f"{root}/simple", "UV_HTTP_RETRIES": 0}
    if route == "direct":
        assert_all(anywhere.run(matrix).cells, "unavailable", "not trusted")
    with run_http_proxy(server, anywhere.folder, f"ann:{PASSWORD}") as http, run_socks_proxy(server) as socks:
        proxies = {"http": {"PIP_PROXY": f"ann:{PASSWORD}@{http}"}, "socks5h": {"all_proxy": f"socks5h://{socks}"}}
        public = "conda.anaconda.org,deb.debian.org"
        done = anywhere.run(matrix, REQUESTS_CA_BUNDLE="company.pem", no_proxy=public, **proxies.get(route, {}))
    assert_all(done.cells, "pass")


@slow
@needs_tinyproxy
@pytest.mark.parametrize("route", ["direct", "http", "socks5"])
def test_apt(docker_user, docker_client, server, closed, route):
    """The archive's one package needs another that does not exist, so `uninstallable` shows that apt read it."""
    server.fault = serve_apt_archive()
    root = server.root if route == "direct" else closed
    with apt_base(docker_user, docker_client, root) as base:
        matrix = f"base: {base}\napt: lamp\nrun: 'true'"
        docker_user.env = without_network_settings(docker_user.folder)
        if route == "direct":
            assert_all(docker_user.run(matrix).cells, "unavailable", "not trusted")
        with run_http_proxy(server, docker_user.folder, f"ann:{PASSWORD}") as http, run_socks_proxy(server) as socks:
            proxies = {"http": {"PIP_PROXY": f"ann:{PASSWORD}@{http}"}, "socks5": {"all_proxy": f"socks5://{socks}"}}
            done = docker_user.run(matrix, PIP_CERT="company.pem", **proxies.get(route, {}))
    assert_all(done.cells, "uninstallable", "bulb")
