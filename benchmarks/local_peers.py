"""The local engine against tox-uv and nox, and on its own with many empty cells."""

import json
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

from timing import ENVDOCTOR, JOBS, Row, call, race, seconds
from uv import find_uv_bin

JINJA2, MARKUPSAFE, MODES = ["3.0.3", "3.1.6"], ["2.0.1", "2.1.5"], ["a", "b", "c"]
MATRIX = {
    "python": f"{sys.version_info.major}.{sys.version_info.minor}",
    "run": 'python -c "import jinja2"',
    "axes": {
        "jinja2": {"pip": "jinja2", "values": JINJA2},
        "markupsafe": {"pip": "markupsafe", "values": MARKUPSAFE},
        "mode": {"env": "MODE", "values": MODES},
    },
}
TOX = "[tox]\nno_package = true\nenv_list = {names}\n" + "".join(
    f"[testenv:e{number}]\ndeps =\n jinja2=={jinja2}\n markupsafe=={markupsafe}\nset_env = MODE={mode}\n"
    'pass_env = *\ncommands = python -c "import jinja2"\n'
    for number, (jinja2, markupsafe, mode) in enumerate(product(JINJA2, MARKUPSAFE, MODES))
)
NOX = f"""
import nox
@nox.session(venv_backend="uv")
@nox.parametrize("jinja2", {JINJA2})
@nox.parametrize("markupsafe", {MARKUPSAFE})
@nox.parametrize("mode", {MODES})
def cell(session, jinja2, markupsafe, mode):
    session.install(f"jinja2=={{jinja2}}", f"markupsafe=={{markupsafe}}")
    session.run("python", "-c", "import jinja2", env={{"MODE": mode}})
"""


def rows() -> list[Row]:
    """Measure the comparisons with tox and nox, and the runs of empty cells."""
    with tempfile.TemporaryDirectory() as name:
        return [
            *_compare_with_peers(Path(name)),
            *(_measure_empty_cells(Path(name), count) for count in (1000, 10_000)),
        ]


def _run(folder: Path, matrix: str) -> int:
    command = [ENVDOCTOR, "matrix", "run", matrix, "--engine", "local", "--jobs", JOBS]
    return call(command, folder, ENVDOCTOR_CACHE=folder / "cache")


def _compare_with_peers(folder: Path) -> list[Row]:
    (folder / "m.yaml").write_text(json.dumps(MATRIX))
    (folder / "tox.ini").write_text(TOX.format(names=",".join(f"e{number}" for number in range(12))))
    (folder / "noxfile.py").write_text(NOX)
    peers = folder / "peers" / "bin"
    call([find_uv_bin(), "venv", "--python", sys.executable, peers.parent], folder)
    call(
        [find_uv_bin(), "pip", "install", "--compile-bytecode", "--python", peers / "python", "tox", "tox-uv", "nox"],
        folder,
    )

    def tox(*options: str) -> None:
        call([peers / "tox", "-p", JOBS, *options], folder, UV_CACHE_DIR=folder / "uv")

    def nox() -> None:
        call([peers / "nox", "-R"], folder, UV_CACHE_DIR=folder / "uv")

    def ours() -> None:
        _run(folder, "m.yaml")

    for warm_up in (ours, tox, nox):
        warm_up()
    first, recreating = race(
        ours, lambda: tox("-r"), before=lambda: _remove_pip_environments(folder / "cache"), times=7
    )
    from_nothing, recreating_too = race(
        ours, lambda: tox("-r"), before=lambda: _remove_all_environments(folder / "cache"), times=3
    )
    repeat, with_tox, with_nox = race(ours, tox, nox, times=15)
    return [
        ("Local, first run, with Python already installed", first, recreating, "2× faster"),
        ("Local, first run, also installing Python", from_nothing, recreating_too, "none"),
        (
            f"Local, repeat run; tox-uv {with_tox:.2f} s, `nox -R` {with_nox:.2f} s",
            repeat,
            min(with_tox, with_nox),
            "1.5× faster",
        ),
    ]


def _remove_pip_environments(cache: Path) -> None:
    for path in list(cache.glob("environments/*/venv")):
        shutil.rmtree(path.parent)
    for answer in cache.glob("answers/*.json"):
        if b'"pins"' in answer.read_bytes():
            answer.unlink()


def _remove_all_environments(cache: Path) -> None:
    for part in ("environments", "answers"):
        shutil.rmtree(cache / part)


def _measure_empty_cells(folder: Path, count: int) -> Row:
    axes = {"a": list(range(count // 100)), "b": list(range(100))}
    (folder / f"empty{count}.yaml").write_text(json.dumps({"run": "true", "axes": axes}))
    peaks: list[int] = []
    taken = seconds(lambda: peaks.append(_run(folder, f"empty{count}.yaml")))
    return (
        f"{count:,} empty local cells: {1000 * taken / count:.1f} ms a cell, {peaks[0]} MB",
        taken,
        None,
        "15 ms a cell, 300 MB",
    )
