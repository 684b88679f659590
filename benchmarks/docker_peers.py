"""The Docker engine against a Dockerfile for each cell."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from itertools import product
from pathlib import Path

import docker
from timing import ENVDOCTOR, JOBS, Row, call, race, two_at_a_time

from envdoctor.engines.cache import cache_id
from envdoctor.packages.network import find_ca_bundle

PANDAS, NUMPY = ["2.1.3", "2.2.1", "2.2.2"], ["1.26.2", "1.26.3"]
IMPORT = 'python3 -c "import pandas"'
PEER = "envdoctor-benchmark-peer"
PEER_BASE = """\
FROM {base}
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
COPY certificates.pem /certificates.pem
ENV PIP_CERT=/certificates.pem PIP_BREAK_SYSTEM_PACKAGES=1
"""


def rows() -> list[Row]:
    """Measure a repeat run and a first run, and remove the images afterwards."""
    client = docker.from_env()
    before = {tag for image in client.images.list() for tag in image.tags}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def remove_images(*, keep: str = f"{PEER}:python") -> None:
            for tag in (tag for image in client.images.list() for tag in image.tags):
                if tag not in {*before, keep} and tag.startswith((PEER, "localhost/envdoctor/layer")):
                    client.images.remove(tag)
            for volume in client.volumes.list(filters={"name": cache_id(folder.resolve() / "cache")}):
                volume.remove()

        try:
            return [_measure_repeat_run(folder), _measure_first_run(folder, remove_images)]
        finally:
            remove_images(keep="")


def _run_envdoctor(folder: Path, matrix: dict[str, object]) -> None:
    (folder / "m.yaml").write_text(json.dumps(matrix))
    call(
        [ENVDOCTOR, "matrix", "run", "m.yaml", "--engine", "docker", "--jobs", JOBS],
        folder,
        ENVDOCTOR_CACHE=folder / "cache",
    )


def _build(folder: Path, name: str, dockerfile: str) -> None:
    context = folder / "contexts" / name
    context.mkdir(parents=True, exist_ok=True)
    (context / "Dockerfile").write_text(dockerfile)
    if "COPY" in dockerfile:
        shutil.copyfile(find_ca_bundle(), context / "certificates.pem")
    call(["docker", "build", "--network", "host", "--tag", f"{PEER}:{name}", context], folder, DOCKER_BUILDKIT=0)


def _build_and_run(folder: Path, name: str, dockerfile: str, command: str) -> None:
    _build(folder, name, dockerfile)
    call(["docker", "run", "--rm", "--network", "none", f"{PEER}:{name}", "bash", "-c", command], folder)


def _read_base_id(folder: Path) -> str:
    return str(json.loads((folder / "reports/m/results.json").read_text())["cells"][0]["lock"]["base"])


def _measure_repeat_run(folder: Path) -> Row:
    matrix: dict[str, object] = {"run": "true", "axes": {"cell": list(range(12))}}
    _run_envdoctor(folder, matrix)
    base = _read_base_id(folder)

    def peer() -> None:
        two_at_a_time(
            lambda cell: _build_and_run(folder, f"c{cell}", f"FROM {base}\nENV CELL={cell}\n", "true"), range(12)
        )

    peer()
    ours, theirs = race(lambda: _run_envdoctor(folder, matrix), peer, times=5)
    return "Docker, repeat run, 12 empty cells", ours, theirs, "no slower"


def _measure_first_run(folder: Path, remove_images: Callable[[], None]) -> Row:
    """Both start from an image that has Python, and with no wheel downloaded."""
    base = _read_base_id(folder)
    _build(folder, "python", PEER_BASE.format(base=base))
    shared: dict[str, object] = {"base": f"{PEER}:ours", "python": "3.11"}
    axes = {"pandas": {"pip": "pandas", "values": PANDAS}, "numpy": {"pip": "numpy", "values": NUMPY}}
    dockerfiles = {
        f"p{pandas}n{numpy}": f"FROM {PEER}:theirs\nRUN pip install --no-cache-dir pandas=={pandas} numpy=={numpy}\n"
        for pandas, numpy in product(PANDAS, NUMPY)
    }

    def reset() -> None:
        """Bases of their own, so that no layer of an earlier round fits."""
        remove_images()
        for name, parent in (("ours", base), ("theirs", f"{PEER}:python")):
            _build(folder, name, f"FROM {parent}\nLABEL round={uuid.uuid4()}\n")
        _run_envdoctor(folder, shared | {"run": "true"})
        os.sync()

    def peer() -> None:
        two_at_a_time(lambda name: _build_and_run(folder, name, dockerfiles[name], IMPORT), list(dockerfiles))

    matrix = shared | {"run": IMPORT, "axes": axes}
    ours, theirs = race(lambda: _run_envdoctor(folder, matrix), peer, before=reset, times=3)
    return "Docker, first run, 6 pandas × numpy cells", ours, theirs, "2× faster"
