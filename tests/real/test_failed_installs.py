"""Real packages that cannot be installed: a missing wheel, a build dependency that moved, a header, a compiler."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import docker
import pytest
from uv import find_uv_bin

import envdoctor
from envdoctor.packages.network import client_variables
from envdoctor.packages.network_settings import find_ca_bundle
from envdoctor.packages.pip.settings import read_indexes
from tests.doctor.images.pairs import Images
from tests.doctor.pair import list_blamed

pytestmark = pytest.mark.slow


@pytest.fixture
def here(user):
    subprocess.run([find_uv_bin(), "venv", "-q", "--seed", "--python", sys.executable], cwd=user.folder, check=True)
    path = f"{user.folder}/.venv/bin:{Path(find_uv_bin()).parent}:/usr/bin:/bin"
    user.env |= {"PATH": path, "VIRTUAL_ENV": user.folder / ".venv", "CFLAGS": "-O0"}
    return user


def test_a_release_with_no_wheel_for_a_newer_python(user):
    user.write("r.txt", "pyyaml==6.0\n")
    sides = ["--good", "r.txt", "--good-python", "3.11", "--bad", "r.txt", "--bad-python", "3.12"]
    done = user("diagnose", *sides, "--engine", "local", "--json", "--", "python -c 'import yaml'")
    assert list_blamed(done) == [("python", "python")]
    assert "pyyaml 6.0 has no wheel for Python 3.12" in done.json["causes"][0]["summary"]
    assert (done.json["fix"], done.json["fix_tested"]) == ("uv pip install pyyaml==6.0.1", True)


@pytest.mark.parametrize("install", ["pip install --no-cache-dir", "uv pip install --no-cache"])
def test_a_build_dependency_that_moved(here, install):
    command = f"{install} pyyaml==5.4.1"
    done = here("diagnose", "--json", "--", command, timeout=1500)
    assert list_blamed(done) == [("install", "pyyaml")] and "cython<3" in done.json["fix"], done.err
    subprocess.run(
        ["bash", "-c", f"{done.json['fix']} && {command}"], cwd=here.folder, env=here.variables({}), check=True
    )


@pytest.mark.skipif(not shutil.which("apt-get") or Path("/usr/include/lzo").exists(), reason="needs apt, and no LZO")
def test_a_missing_header(here):
    done = here(
        "diagnose", "--json", "--", "pip install --no-cache-dir --no-binary python-lzo python-lzo==1.15", timeout=1500
    )
    assert list_blamed(done) == [("apt", "liblzo2-dev")]
    assert done.json["fix"] is None and "apt-get install liblzo2-dev" in done.json["causes"][0]["fix"]


def test_a_missing_compiler_is_a_lead_if_installing_one_does_not_help(here):
    done = here(
        "diagnose", "--json", "--budget", "1s", "--", "CC=/nowhere/gcc pip install --no-binary :all: pycosat==0.6.6"
    )
    assert any("needs gcc to build" in lead["text"] for lead in done.json["leads"]), done.err


def test_a_missing_compiler(docker_user, docker_client):
    """envdoctor itself runs in a container that has none. Its overlays need SYS_ADMIN."""
    with closing(Images(docker_client, docker_user)) as images:
        apt = "RUN apt-get update && apt-get install -y --no-install-recommends"
        image = images.build(f"{apt} python3-venv python3-dev")
        own = {sys.prefix, sys.base_prefix, Path(envdoctor.__file__).parents[1], find_ca_bundle()} - {"/usr"}
        diagnose = f"{sys.executable} -m envdoctor diagnose --json -- pip install --no-binary pycosat pycosat==0.6.6"
        printed = docker_client.containers.run(
            image.removeprefix("image:"),
            ["bash", "-ec", f"cd /home; mkdir app; cd app; python3 -m venv .venv; . .venv/bin/activate; {diagnose}"],
            environment=read_indexes().variables() | client_variables() | {"HOME": "/home", "TMPDIR": "/var/tmp"},
            volumes=[f"{path}:{path}:ro" for path in own],
            mounts=[docker.types.Mount(folder, None) for folder in ("/home", "/var/tmp")],
            cap_add=["SYS_ADMIN"],
            security_opt=["apparmor=unconfined"],
            network_mode="host",
            remove=True,
        )
    [cause] = json.loads(printed)["causes"]
    assert [(change["kind"], change["name"]) for change in cause["changes"]] == [("apt", "build-essential")]
