"""`envdoctor engines`, against real servers on loopback."""

import hashlib
import json
import os
import socket
from contextlib import closing

import pytest
import trustme

from envdoctor.cli.main import main
from envdoctor.engines import availability
from tests.support.company import CompanyServer, unused_port, without_network_settings
from tests.support.index import tar_of

pytestmark = pytest.mark.integration
PAGE = (200, {"Content-Type": "text/html"}, b"<title>Please log in</title>")


def serve_channel(path):
    """Answer as a mirror of conda-forge with the two packages that are tried."""
    if not path.startswith("/conda-forge/"):
        return None
    *_, subdir, file = path.split("/")
    name = "tzdata" if subdir == "noarch" else "libzlib"
    record = {"name": name, "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": subdir}
    package = tar_of({"info/index.json": json.dumps(record), "info/files": ""}, "w:bz2")
    listed = {f"{name}-1-0.tar.bz2": record | {"sha256": hashlib.sha256(package).hexdigest()}}
    files = {"repodata.json": json.dumps({"packages": listed}).encode(), f"{name}-1-0.tar.bz2": package}
    return (200, {"Cache-Control": "max-age=3600"}, files[file]) if file in files else (404, {}, b"")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A working index and channel with an authority of their own, and settings that lead only there."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "CONDA_", "DOCKER_")):
            monkeypatch.delenv(name)
    with closing(CompanyServer(authority.issue_cert("127.0.0.1"))) as started:
        started.fault = serve_channel
        started.publish("pip", "1.0")
        variables = without_network_settings(tmp_path) | {
            "ENVDOCTOR_CACHE": tmp_path / "cache",
            "DOCKER_HOST": f"unix://{tmp_path}/none",
            "UV_NO_CONFIG": 1,
            "PIP_CERT": tmp_path / "ca.pem",
            "PIP_INDEX_URL": f"https://me:s3cretpass@{started.address}/simple",
            "CONDA_CHANNEL_ALIAS": f"https://me:s3cretpass@{started.address}",
        }
        for name, value in variables.items():
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, str(value))
        yield started


@pytest.fixture
def check(server, tmp_path):
    """Return the state and the detail of each source of packages."""

    def check():
        statuses = availability.check_indexes(tmp_path / "cache")
        assert "s3cretpass" not in str(statuses)
        return [f"{status.name} {status.state}: {status.detail}" for status in statuses]

    return check


def test_the_engines_come_first_and_only_they_decide_the_exit_code(server, capsys):
    server.fault = lambda path: (403, {}, b"")
    assert main(["engines", "--require", "local"]) == 0
    assert main(["engines", "--require", "docker"]) == 3
    assert not server.requests
    capsys.readouterr()
    assert main(["engines"]) == 0
    lines = [" ".join(line.split(":")[0].split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == ["docker unavailable", "local works"]
    assert [line for line in lines[2:] if "warning" not in line] == [
        "cache works",
        "pip unavailable",
        "conda unavailable",
    ]


def test_a_warm_cache_does_not_hide_that_files_cannot_be_downloaded(server, check):
    assert [line.split(":")[0] for line in check()] == ["pip works", "conda works"]
    server.fault = lambda path: (403, {}, b"") if path.endswith((".whl", ".tar.bz2")) else serve_channel(path)
    for line in check():
        assert " unavailable: " in line and "403" in line
    server.fault = lambda path: PAGE if path.endswith((".whl", ".tar.bz2")) else serve_channel(path)
    assert [line.split(":")[0] for line in check()] == ["pip unavailable", "conda unavailable"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [((401, {}, b""), "401"), ((407, {}, b""), "The proxy needs a valid login"), (PAGE, "")],
    ids=["401", "407", "a login page"],
)
def test_a_server_that_refuses(server, check, answer, words):
    server.fault = lambda path: answer
    for line in check():
        assert " unavailable: " in line and words in line


def test_a_certificate_variable_that_names_no_file(check, monkeypatch, caplog):
    monkeypatch.setenv("PIP_CERT", "/missing.pem")
    for line in check():
        assert " unavailable: The server's certificate is not trusted. Set SSL_CERT_FILE" in line
    assert "PIP_CERT names /missing.pem, which cannot be read" in caplog.text


def test_a_dead_proxy(check, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://me:s3cretpass@127.0.0.1:{unused_port()}")
    for line in check():
        assert " unavailable: The proxy in https_proxy cannot be reached" in line


def test_a_server_that_stalls(check, monkeypatch):
    monkeypatch.setattr(availability, "_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for name in ("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{silent.getsockname()[1]}")
        for line in check():
            assert " unknown: No complete answer came within 0.5 s" in line


def test_each_index_has_a_line(server, check, index, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{index.url} http://127.0.0.1:{unused_port()}/simple")
    default, private, closed, _ = check()
    assert default.startswith("pip works")
    assert private.startswith("pip unknown: Extra index 1") and "shows no package to try" in private
    assert closed.startswith("pip unavailable: Extra index 2") and "refused. Check the network" in closed


def test_an_index_folder_that_is_missing(check, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", str(tmp_path / "missing"))
    assert check()[0].startswith(f"pip unavailable: the package index {tmp_path}/missing is missing")


@pytest.mark.parametrize(("name", "variable"), [("pip", "PIP_CONFIG_FILE"), ("conda", "CONDARC")])
def test_a_damaged_settings_file(check, tmp_path, monkeypatch, name, variable):
    (tmp_path / "damaged").write_text("a: [")
    monkeypatch.setenv(variable, str(tmp_path / "damaged"))
    [line] = [line for line in check() if " works: " not in line]
    assert line.startswith(f"{name} unavailable")


def test_a_cache_that_cannot_be_made_or_is_nearly_full(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    status = availability.check_cache(tmp_path / "file/cache")
    assert status.state == "unavailable" and "Set ENVDOCTOR_CACHE" in status.detail
    for limit, count in ((0, 0), (1 << 70, 1)):
        monkeypatch.setattr(availability, "_LOW_BYTES", limit)
        assert str(availability.check_cache(tmp_path / "cache").warnings).count("nearly full") == count


@pytest.mark.parametrize(
    ("user", "setting", "value", "missing", "words"),
    [
        (1000, "kernel/apparmor_restrict_unprivileged_userns", 1, ["offline", "protect"], "unprivileged_userns=0`"),
        (1000, "kernel/apparmor_restrict_unprivileged_userns", 1, ["protect"], "unprivileged_userns=0`"),
        (1000, "kernel/apparmor_restrict_unprivileged_userns", 0, ["protect"], "mounting an overlay is refused"),
        (0, "kernel/apparmor_restrict_unprivileged_userns", 1, ["offline"], "--privileged"),
        (1000, "user/max_user_namespaces", 0, ["offline"], "max_user_namespaces=15000`"),
        (1000, "kernel/yama/ptrace_scope", 2, None, "ptrace_scope=1`"),
        (0, "kernel/yama/ptrace_scope", 2, None, "SYS_PTRACE"),
        (0, "kernel/yama/ptrace_scope", 3, None, "reboot"),
    ],
)
def test_a_kernel_setting_is_blamed_only_where_it_applies(tmp_path, monkeypatch, user, setting, value, missing, words):
    file = tmp_path / "sys" / setting
    file.parent.mkdir(parents=True)
    file.write_text(f"{value}\n")
    monkeypatch.setattr(availability, "_PROC", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: user)
    assert words in (
        availability.explain_missing_isolation(missing) if missing else availability.explain_missing_ptrace()
    )
