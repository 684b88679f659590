"""Exported cells, built and run by the docker command alone."""

import os
import subprocess
from pathlib import Path

import pytest

from envdoctor.packages.network_settings import find_ca_bundle

pytestmark = pytest.mark.slow

EVERYTHING = """
base: debian:bookworm-slim
apt: make
python: 3.11.7
pip: [six==1.16.0, ./project]
sources: {data: data.txt}
dockerfile: |
  COPY data /copied
  ENV FROM_IMAGE=1 GONE=1
setup: |
  cat data > made
  echo "it's set up" >> made
files: show.py
machine: {user: 4321, cpus: 1, shm: 16M, stack: 1M, locale: de_DE.UTF-8, timezone: Asia/Tokyo}
memory: 512M
build: make --version > built
run: cat built /copied $ENVDOCTOR_SOURCES/made; id -u; nproc; ulimit -s; date -d @0; df /dev/shm; python show.py
output: '[[:alpha:]]+ never printed'
repeat: 1
axes:
  gone: {env: GONE, values: [none]}
"""
SHOW = """
import ctypes, os, six, project, sys
print(sys.version, six.__version__, os.environ["FROM_IMAGE"], os.environ.get("GONE"))
try:
    ctypes.CDLL("libgomp.so.1")
except OSError as error:
    print(error)
"""
COMPILER = """
conda: gxx_linux-64=7.3
python: 3.12
files: repro.cpp
build: $CXX {{ opt }} repro.cpp -o repro
run: ./repro
axes:
  opt: [-O0, -O2]
"""


@pytest.fixture
def run_export(docker_user, docker_client):
    """Exports a cell and runs it, on the measured base plus this machine's certificates."""
    images = []

    def run(cell):
        folder = docker_user.folder / f"export-{len(images)}"
        assert docker_user("matrix", "export", "reports", cell["id"], "--out", folder).code == 0
        docker_user.write("base/ca.pem", Path(find_ca_bundle()).read_text())
        lines = f"FROM {cell['lock']['base']}\nCOPY ca.pem /\nENV SSL_CERT_FILE=/ca.pem\n"
        base, _ = docker_client.images.build(path=str(docker_user.write("base/Dockerfile", lines).parent), rm=True)
        images.append(f"localhost/envdoctor-test/export:{os.urandom(4).hex()}")
        command = [folder / "run.sh", "--force-rm", "--network=host", f"--build-arg=BASE={base.id}", "-t", images[-1]]
        return subprocess.run(command, capture_output=True, text=True, timeout=1200)

    yield run
    for image in images:
        subprocess.run(["docker", "rmi", image], capture_output=True)


def test_every_part_of_a_recipe_carries_over(docker_user, run_export):
    docker_user.write("data.txt", "data\n")
    docker_user.write("show.py", SHOW)
    docker_user.write("project/project.py", "")
    docker_user.write("project/pyproject.toml", '[project]\nname = "project"\nversion = "1"\ndependencies = ["idna"]')
    cell = docker_user.run(EVERYTHING).cell
    assert "does not match" in cell["summary"]
    done = run_export(cell)
    assert (done.returncode, "does not match" in done.stderr) == (1, True), done.stderr
    assert "libgomp.so.1: cannot open" in done.stdout
    assert docker_user.log(cell).split()[-len(done.stdout.split()) :] == done.stdout.split()


def test_an_old_compiler_beside_a_new_python(docker_user, run_export):
    docker_user.write("repro.cpp", "int main() {\n#ifdef __OPTIMIZE__\n__builtin_abort();\n#endif\n}\n")
    cells = docker_user.run(COMPILER).cells
    assert any(name.startswith("compilers/") for name in cells["opt=-O0"]["lock"]["conda"])
    for name, outcome, code in (("opt=-O0", "pass", 0), ("opt=-O2", "crash", 134)):
        done = run_export(cells[name])
        assert (cells[name]["outcome"], done.returncode) == (outcome, code), done.stderr
