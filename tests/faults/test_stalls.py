"""A server that accepts a request and never finishes its answer costs a cell, and not the run."""

import asyncio
import shutil
from contextlib import closing

import pytest
import trustme

from envdoctor.errors import Unavailable
from envdoctor.packages import network
from envdoctor.packages.conda.installer import CondaInstaller, host_target
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.settings import Settings
from tests.support.command import stretch
from tests.support.company import CompanyServer, stall


def stall_at(words, *, drip, otherwise=lambda path: None):
    return lambda path: (lambda handler: stall(handler, drip=drip)) if words in path else otherwise(path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    with closing(CompanyServer(authority.issue_cert("127.0.0.1"))) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.root)
        monkeypatch.setenv("ENVDOCTOR_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.mark.parametrize(("stage", "drip"), [("repodata.json", True), (".tar.bz2", False)])
def test_conda_gives_up_and_works_again(server, stage, drip):
    settings = Settings.from_environment()
    conda = CondaInstaller(settings, ResolutionCache(settings))

    def install():
        conda.link(conda.solve(host_target(), [server.name]), host_target(), settings.cache / "prefix")

    server.fault = stall_at(stage, drip=drip, otherwise=server.serve)
    with network.limit_downloads(1), pytest.raises(Unavailable, match="setup_timeout"):
        install()
    server.fault = server.serve
    with network.limit_downloads(300):
        install()
    assert (settings.cache / "prefix/lamp").exists()


def test_conda_gives_up_on_one_shard(server, tmp_path):
    from rattler.index import index_fs

    channel = tmp_path / "conda-forge"
    (channel / "noarch").mkdir(parents=True)
    (channel / "noarch" / f"{server.name}-1-0.tar.bz2").write_bytes(server.serve(".tar.bz2")[2])
    asyncio.run(index_fs(channel, write_shards=True))
    files = {f"/{path.relative_to(tmp_path)}": (200, {}, path.read_bytes()) for path in channel.rglob("*.zst")}
    server.fault = stall_at("/shards/", drip=False, otherwise=files.get)
    settings = Settings.from_environment()
    with network.limit_downloads(stretch(1)), pytest.raises(Unavailable, match="setup_timeout"):
        CondaInstaller(settings, ResolutionCache(settings)).list_versions(host_target(), server.name)
    assert any("/shards/" in path for _, path in server.requests)


def test_a_silent_channel_does_not_cost_the_whole_limit(server, monkeypatch):
    monkeypatch.setattr(network, "SILENCE_SECONDS", 0.3)
    server.fault = stall_at("/", drip=False)
    settings = Settings.from_environment()
    with pytest.raises(Unavailable, match="is stalled"):
        CondaInstaller(settings, ResolutionCache(settings)).list_versions(host_target(), "lamp")


def test_a_question_to_a_dripping_index(server):
    server.fault = stall_at("/", drip=True)
    with network.limit_downloads(0.5), pytest.raises(Unavailable, match="stalled or slow"):
        network.fetch(f"{server.root}/simple/pip/")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("drip", [pytest.param(False, marks=pytest.mark.slow), True], ids=["silent", "dripping"])
def test_a_run_ends_at_setup_timeout(user, server, drip):
    server.fault = stall_at("/", drip=drip)
    seconds = stretch(1)
    matrix = f"""
        setup_timeout: {seconds}
        axes:
          client:
            values:
              conda: {{conda: lamp}}
              download: {{files: {{note: {{url: '{server.root}/files/note', sha256: {server.note_sha256}}}}}}}
              git: {{sources: {{code: {{git: '{server.root}/git/code', ref: main}}}}}}
              tools: {{}}
        run: "true"
    """
    cells = user.run(matrix, timeout=stretch(60), ENVDOCTOR_NO_DOWNLOAD=None).cells
    assert cells.pop("client=tools")["outcome"] == "pass"  # it only goes without stack traces
    for cell in cells.values():
        assert (cell["outcome"], f"setup_timeout ({seconds}" in cell["summary"]) == ("unavailable", True), cell[
            "summary"
        ]
