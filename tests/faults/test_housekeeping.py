"""`envdoctor clean` and `envdoctor engines`."""

import io
import os
import signal
import time

import pytest

from envdoctor.engines.docker.containers import LAYERS
from tests.faults.runs import Run, list_containers
from tests.support.command import stretch, wait_until

MATRIX = "trace: false\nfiles: data\nsetup: 'true'\nrun: cat data"


@pytest.fixture
def isolated_user(user):
    """With a cache that is all its own, and no container engine."""
    user.env |= {"ENVDOCTOR_CACHE": user.folder / "own", "DOCKER_HOST": f"unix://{user.folder}/none"}
    user.env["DOCKER_CONTEXT"] = None
    user.write("data", "text")
    return user


def list_files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def test_clean_goes_by_last_use_and_a_dry_run_removes_nothing(isolated_user):
    cache = isolated_user.folder / "own"
    isolated_user.run(MATRIX)
    before = list_files(cache)
    assert "Would remove environment" in isolated_user("clean", "--dry-run").out
    assert isolated_user("clean", "--older-than", "1h").out == "Nothing to remove.\n"
    assert list_files(cache) == before
    pause = stretch(3)
    time.sleep(pause)
    started = time.monotonic()
    assert not isolated_user.run(MATRIX).built
    age = time.monotonic() - started
    assert "environment" not in isolated_user("clean", "--older-than", f"{age + pause - 0.1:.1f}s").out
    assert "Removed environment" in isolated_user("clean").out
    assert not [*cache.glob("environments/[!.]*"), *cache.glob("inputs/[!.]*")]
    done = isolated_user.run(MATRIX)
    assert (done.built, done.cell["outcome"]) == (True, "pass")


def test_clean_leaves_whatever_else_is_in_the_cache_folder(isolated_user):
    theirs = [
        isolated_user.write(f"own/{name}", "") for name in ("environments/prod/a", "inputs/a.csv", "packages/app/a.py")
    ]
    download = isolated_user.write(f"own/packages/downloads/{'0' * 64}", "")
    unfinished = isolated_user.write("own/environments/.partial-abc/file", "")
    assert isolated_user("clean").code == 0
    assert download.exists() and not unfinished.exists()
    assert isolated_user("clean", "--downloads").code == 0
    assert not download.exists()
    assert all(path.exists() for path in theirs)


def test_clean_refuses_a_cache_that_a_run_is_using(isolated_user, gate):
    isolated_user.write("m.yaml", f"trace: false\nsetup: '{gate.setup}'\nrun: {gate.completeness_check}")
    run = Run(isolated_user)
    with gate.wait_for_arrival() as setup:
        refused = isolated_user("clean")
        setup.sendall(b"\n")
    assert refused.code == 2
    assert "A run is using" in refused.err
    assert run.finish().cell["outcome"] == "pass"


def test_engines_says_which_work(isolated_user, docker_client):
    usual = {name: os.environ.get(name) for name in ("DOCKER_HOST", "DOCKER_CONTEXT")}
    found = isolated_user("engines", "--require", "docker", **usual)
    assert found.code == 0
    assert docker_client.version()["Version"] in found.out
    missing = isolated_user("engines", "--require", "docker")
    assert missing.code == 3
    assert "docker  unavailable" in missing.out and "DOCKER_HOST" in missing.out and "local   works" in missing.out
    assert isolated_user("engines").code == 0


def test_clean_leaves_other_peoples_images_containers_and_volumes(engine_user, engine):
    api = engine.client.api
    base = engine_user.run("setup: touch made\nrun: 'true'").cell["lock"]["base"]
    layer = api.images(LAYERS)[0]["Id"]
    # Killed between two steps of one layer, a build leaves an image with no name.
    engine_user.write("m.yaml", "dockerfile: |\n  RUN head -c 1M /dev/zero >/half\n  RUN sleep 600\nrun: 'true'")
    killed = Run(engine_user)
    killed.wait_for(lambda: engine.is_running("sleep"))
    killed.signal(signal.SIGKILL)
    killed.finish()
    wait_until(lambda: [found["State"] for found in list_containers(killed, engine.client)] == ["exited"])

    def build_on_ours(text, tag=None):
        return engine.client.images.build(
            fileobj=io.BytesIO(f"FROM {layer}\nENV WHOSE={text}".encode()), tag=tag, rm=True
        )[0].id

    named, nameless = build_on_ours("named", "theirs:1"), build_on_ours("nameless")
    api.tag(base, "localhost/envdoctor/layer-cake", "1")
    container = api.create_container(named, "true")["Id"]
    api.create_volume("envdoctor-notes")

    # An empty cache, since the owner's borrows its downloads.
    done = engine_user("clean", "--downloads", ENVDOCTOR_CACHE=engine_user.folder / "empty")
    assert (done.code, done.err) == (0, "")
    assert {tag for image in api.images() for tag in image["RepoTags"] or ()} - {"<none>:<none>"} == {
        "theirs:1",
        "localhost/envdoctor/layer-cake:1",
    }
    assert {image["Id"] for image in api.images(filters={"dangling": True})} == {nameless}
    assert [found["Id"] for found in api.containers(all=True)] == [container]
    assert [volume["Name"] for volume in api.volumes()["Volumes"]] == ["envdoctor-notes"]
