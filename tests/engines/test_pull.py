"""Pulls by a real engine from a real registry on loopback."""

import base64
import json
import os
import signal
import uuid
from contextlib import closing, suppress

import docker
import pytest

from envdoctor.engines.choose import connect_to_docker
from envdoctor.engines.docker.checks import list_troubles
from envdoctor.engines.docker.pull import HelperError, pull_image, read_login
from envdoctor.errors import Unavailable, Uninstallable
from tests.engines.registry import PASSWORD, USER, Registry
from tests.support.command import User, stretch

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="module")
def native(docker_client):
    return docker_client.version()["Arch"]


@pytest.fixture(scope="module")
def foreign(native):
    return "arm64" if native == "amd64" else "amd64"


@pytest.fixture(scope="module")
def registry(folder, docker_client, native):
    with closing(Registry(folder)) as registry:
        registry.push_image("small:1", uuid.uuid4().hex, native)
        yield registry
    remove_images(docker_client, registry)


@pytest.fixture(scope="module")
def private(folder, docker_client, registry):
    with closing(Registry(folder, login=True)) as private:
        yield private
    remove_images(docker_client, private)


@pytest.fixture(scope="module")
def debian(registry, docker_client, folder):
    """The default base, as a layer in the repository `system`."""
    base = User(folder, engine="docker").run("run: 'true'").cell["lock"]["base"]
    container = docker_client.containers.create(base, "true")
    try:
        return registry.push_blob("system", b"".join(container.export()))
    finally:
        container.remove()


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """A function that writes Docker's config.json, and the script of the credential helper `test`."""
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(config, helper=None):
        (tmp_path / "config.json").write_text(json.dumps(config))
        if helper:
            (tmp_path / "docker-credential-test").write_text(f"#!/bin/sh\n{helper}\n")
            (tmp_path / "docker-credential-test").chmod(0o755)

    write({})
    return write


def remove_images(client, registry):
    for image in client.api.images():
        for name in (*(image["RepoTags"] or ()), *(image["RepoDigests"] or ())):
            if name.startswith(f"{registry.address}/"):
                with suppress(docker.errors.APIError):
                    client.api.remove_image(name)


def pull(name, seconds=60):
    client = connect_to_docker()
    pull_image(client, name, client.platform, seconds)
    return client.image(name)


def saved_login(registry, password):
    return {"auths": {registry.address: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}}}


def read_words(user, matrix, *options):
    """Run a matrix with downloads on, and return what each cell printed."""
    done = user.run(matrix, *options, ENVDOCTOR_NO_DOWNLOAD=None)
    assert set(done.outcomes.values()) == {"pass"}, done.err
    return [user.log(cell).strip() for cell in done.cells.values()]


def test_a_tag_moves_and_a_digest_does_not(docker_user, registry, debian, native):
    first = registry.push_image("system:moving", "first", native, [debian])
    matrix = f"base: {registry.address}/system:moving\nrun: cat /word"
    assert read_words(docker_user, matrix) == ["first"]
    registry.push_image("system:moving", "second", native, [debian])
    both = f"""
        base: "{registry.address}/system{{{{ reference }}}}"
        run: cat /word
        axes: {{reference: [":moving", "@{first["digest"]}"]}}
    """
    assert read_words(docker_user, both, "--refresh") == ["second", "first"]


def test_each_platform_of_one_tag_gets_its_own_image(docker_user, registry, debian, native, foreign):
    # Both hold this machine's programs, so that no emulation is needed.
    images = [registry.push_image(f"system:{name}", name, name, [debian]) for name in (native, foreign)]
    registry.push_index("system:both", images)
    matrix = f"""
        base: {registry.address}/system:both
        platform: "{{{{ platform }}}}"
        dockerfile: ENV AGAIN=$WORD
        setup: cp /word copy
        run: echo $(cat /word) $(cat $ENVDOCTOR_SOURCES/copy) $AGAIN
        axes: {{platform: [linux/{foreign}, linux/{native}]}}
    """
    assert read_words(docker_user, matrix) == [f"{name} {name} {name}" for name in (foreign, native)]


def test_an_image_never_runs_as_another_platform(docker_user, registry, debian, native, foreign):
    registry.push_index("system:one", [registry.push_image("system:single", "single", native, [debian])])
    image = pull(f"{registry.address}/system:single")["Id"]
    names = [f"{registry.address}/system:one", f"{registry.address}/system:single", image]
    matrix = f"platform: linux/{foreign}\nrun: 'true'\naxes: {{base: {json.dumps(names)}}}"
    cells = docker_user.run(matrix, ENVDOCTOR_NO_DOWNLOAD=None).cells.values()
    assert [cell["outcome"] for cell in cells] == ["uninstallable", "unavailable", "unavailable"]
    assert all("set platform to" in cell["summary"] for cell in cells), cells


@pytest.mark.parametrize("name", ["small:typo", "typo:1", f"small@sha256:{'0' * 64}"])
def test_a_wrong_name_is_uninstallable(registry, name):
    with pytest.raises(Uninstallable, match="has no such image; check the name and the tag"):
        pull(f"{registry.address}/{name}")


def test_a_saved_login_is_used(private, configure):
    configure(saved_login(private, PASSWORD))
    assert pull(f"{private.address}/small:1")


def test_a_credential_helper_is_used(private, configure):
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    configure({"credHelpers": {private.address: "test"}}, f"echo '{answer}'")
    assert pull(f"{private.address}/small:1")
    assert not any("helper" in trouble for trouble in list_troubles(connect_to_docker()))


@pytest.mark.parametrize(("password", "cause"), [(None, "without a login"), ("wrong", "with the saved login")])
def test_a_refused_pull_says_to_log_in(private, configure, password, cause):
    configure(saved_login(private, password) if password else {})
    with pytest.raises(Unavailable, match=f"{cause}.*`docker login {private.address}`"):
        pull(f"{private.address}/small:1")


@pytest.mark.parametrize(("helper", "cause"), [(None, "is not on PATH"), ("exit 1", "failed"), ("echo []", "failed")])
def test_a_broken_helper_stops_only_a_private_pull(registry, private, configure, helper, cause):
    configure({"credsStore": "test"}, helper)
    assert pull(f"{registry.address}/small:1")
    with pytest.raises(Unavailable, match=f"docker-credential-test {cause}; repair it"):
        pull(f"{private.address}/small:1")
    assert f"docker-credential-test {cause}" in list_troubles(connect_to_docker())[0]


def test_a_helper_that_waits_is_given_up(configure):
    configure({"credsStore": "test"}, f"sleep {stretch(1)}")
    with pytest.raises(HelperError, match="did not answer"):
        read_login("docker.io", 0.1)


def test_a_broken_helper_stops_no_build(docker_user, registry, debian, native, configure):
    word = uuid.uuid4().hex
    registry.push_image("system:build", "base", native, [debian])
    registry.push_image("part:1", word, native)
    configure({"credsStore": "test"})
    matrix = f"""
        base: {registry.address}/system:build
        dockerfile: COPY --from={registry.address}/part:1 /word /part
        run: cat /part
    """
    assert read_words(docker_user, matrix) == [word]


def test_an_unknown_certificate_is_named(folder, registry):
    # Docker checks no certificate of 127.0.0.1. The address 0.0.0.0 reaches the same server.
    with closing(Registry(folder, tls=True)) as server, pytest.raises(Unavailable, match="does not trust"):
        pull(f"0.0.0.0:{server.port}/small:1")


def test_a_registry_that_stalls_or_is_down_is_unavailable(folder, registry):
    with closing(Registry(folder)) as server:
        server.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unavailable, match="did not end within setup_timeout"):
            pull(f"{server.address}/small:1", 0.5)
    with pytest.raises(Unavailable, match="cannot reach the registry"):
        pull(f"{server.address}/small:2")


def test_a_rate_limit_says_to_wait(docker_client, index, monkeypatch):
    """The real registry has no rate limit, so a stand-in gives Docker Hub's kind of answer."""
    # The containerd store tries TLS first, and falls back only if that gets an HTTP status line.
    monkeypatch.setattr(index.RequestHandlerClass, "default_request_version", "HTTP/1.0")
    body = json.dumps({"errors": [{"code": "TOOMANYREQUESTS", "message": "too many pulls"}]}).encode()
    headers = {"Content-Type": "application/json", "Docker-Distribution-Api-Version": "registry/2.0"}
    index.fault = lambda path: (200, headers, b"{}") if path == "/v2/" else (429, headers, body)
    with pytest.raises(Unavailable, match="limits pulls; wait, or run `docker login"):
        pull(f"{index.address}/small:1")
