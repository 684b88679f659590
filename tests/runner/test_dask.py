"""A real scheduler and worker processes on loopback, each with its own folder and cache."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from envdoctor.runner.cells import dask_cluster as cluster_module
from tests.support.command import wait_until

pytest.importorskip("distributed")

MATRIX = """\
axes:
  n: [1, 2, 3, 4]
  ending: [exit 0, exit 1, kill -SEGV $$]
setup: echo {{ n }}
files: repro.sh
run: bash repro.sh '{{ ending }}'
trace: false
repeat: 1
"""
REPRO = 'until [ -e "{gate}/open" ]; do sleep 0.05; done; echo "$1"; eval "$1"\n'


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        announced = folder / "scheduler.json"
        self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", announced)
        wait_until(lambda: announced.exists() and announced.read_text().rstrip().endswith("}"))
        self.address = json.loads(announced.read_text())["address"]

    def workers(self, *names, **env):
        started = [self._start(name, "worker", self.address, "--nthreads", "1", "--no-nanny", **env) for name in names]
        wait_until(lambda: all("Registered to" in (self.folder / name / "log").read_text() for name in names))
        return started

    def _start(self, name, *arguments, **env):
        home = self.folder / name
        home.mkdir(parents=True)
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [Path(sys.executable).with_name("dask"), *arguments, *loopback],
                cwd=home,
                env=os.environ | {"ENVDOCTOR_CACHE": str(home / "cache"), "TMPDIR": str(home)} | env,
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process


@pytest.fixture
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.fixture
def gate(tmp_path, user):
    folder = tmp_path / "gate"
    folder.mkdir()
    user.write("m.yaml", MATRIX)
    user.write("repro.sh", REPRO.format(gate=folder))
    yield folder
    (folder / "open").touch()


@pytest.fixture
def give_up_when(monkeypatch):
    """Lift the limits, which a busy machine would exceed. Return a function that says which outage ends the wait."""
    for name in ("_CONNECT_SECONDS", "_SECONDS_WITHOUT_WORKERS", "_SECONDS_TO_REPLY"):
        monkeypatch.setattr(cluster_module, name, 300)
    monkeypatch.setattr(cluster_module, "_SECONDS_BETWEEN_WORKER_CHECKS", 0.1)
    find_outage = cluster_module.Cluster._find_outage

    def set_condition(is_due):
        def find_and_give_up(self):
            outage = find_outage(self)
            if outage and is_due():
                monkeypatch.setattr(cluster_module, "_SECONDS_WITHOUT_WORKERS", 0)
            return outage

        monkeypatch.setattr(cluster_module.Cluster, "_find_outage", find_and_give_up)

    return set_condition


def start(user, cluster):
    return user.start("matrix", "run", "m.yaml", "--engine", "local", "--scheduler", cluster.address)


def repros_under(worker):
    found = []
    for process in psutil.Process(worker.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if "repro.sh" in process.cmdline() else []
    return found


def comparable(results):
    cells = [
        cell | {"measured": None, "attempts": [attempt | {"seconds": None} for attempt in cell["attempts"]]}
        for cell in results["cells"]
    ]
    return results | {"started": None, "finished": None, "cells": cells, "files": list(results["files"])}


def test_losing_a_worker_in_mid_run_changes_no_result(user, cluster, gate):
    victim, survivor = cluster.workers("first", "second")
    run = start(user, cluster)
    orphans = wait_until(lambda: repros_under(survivor) and repros_under(victim))
    # From here on, the workers can have the repro only from the client's jobs.
    script = (user.folder / "repro.sh").rename(user.folder / "away")
    victim.kill()
    wait_until(lambda: not any(process.is_running() and process.status() != "zombie" for process in orphans))
    (gate / "open").touch()
    _, err = run.communicate(timeout=300)
    assert run.returncode == 1, err

    script.rename(user.folder / "repro.sh")
    assert user.run(MATRIX, "--out", "single").code == 1
    spread = user.results()
    assert comparable(spread) == comparable(user.results(out="single"))
    assert [cell["outcome"] for cell in spread["cells"]] == ["pass", "fail", "crash"] * 4
    assert user.log(spread["cells"][1]) == "exit 1\n"
    assert not list(cluster.folder.rglob("results.json"))


@pytest.mark.slow
def test_an_interrupted_client_stops_the_workers_repros(user, cluster, gate):
    [worker] = cluster.workers("only")
    run = start(user, cluster)
    wait_until(lambda: repros_under(worker))
    run.send_signal(signal.SIGINT)
    run.communicate(timeout=300)
    assert run.returncode == 130 and len(user.results()["pending"]) == 12
    wait_until(lambda: not repros_under(worker))

    run = start(user, cluster)
    wait_until(lambda: repros_under(worker))
    cluster.processes[0].kill()
    _, err = run.communicate(timeout=300)
    assert run.returncode == 3, err
    assert {cell["outcome"] for cell in user.results()["cells"]} <= {"error", "unavailable"}


def test_a_worker_that_cannot_work_is_skipped_and_no_workers_is_an_outage(console, cluster, give_up_when):
    (console.folder / "a file").touch()
    cluster.workers("unfit", ENVDOCTOR_CACHE=str(console.folder / "a file/cache"))
    [worker] = cluster.workers("fit")
    give_up_when(lambda: worker.poll() is not None)
    done = console.run(
        f"run: kill -KILL {worker.pid}; sleep 600\ntrace: false\n", "site", "--scheduler", cluster.address
    )
    assert done.code == 3 and "is not used" in done.err
    [cell] = console.results().cells
    assert (cell.outcome, cell.summary) == ("unavailable", "the cluster has no workers left")


def test_a_stalled_worker_or_scheduler_is_an_outage(console, cluster, monkeypatch, give_up_when):
    monkeypatch.setattr(cluster_module, "_SECONDS_WITHOUT_WORKERS", 1)
    monkeypatch.setattr(cluster_module, "_SECONDS_TO_REPLY", 0.5)
    [worker] = cluster.workers("only")
    matrix = f"run: kill -STOP {cluster.processes[0].pid}; sleep 600\ntrace: false\n"
    worker.send_signal(signal.SIGSTOP)
    done = console.run(matrix, "site", "--scheduler", cluster.address)
    assert done.code == 3 and "restart the one that has stalled" in done.err

    monkeypatch.setattr(cluster_module, "_SECONDS_WITHOUT_WORKERS", 300)
    give_up_when(lambda: psutil.Process(cluster.processes[0].pid).status() == psutil.STATUS_STOPPED)
    worker.send_signal(signal.SIGCONT)
    assert console.run(matrix, "site", "--scheduler", cluster.address).code == 3
    [cell] = console.results().cells
    assert cell.outcome == "unavailable" and "scheduler stopped answering" in cell.summary


def test_a_scheduler_that_accepts_and_never_answers(console, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 1)
    monkeypatch.setattr(cluster_module, "_SECONDS_TO_REPLY", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = console.run("run: 'true'", "site", "--scheduler", f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert done.code == 3 and "No Dask scheduler replies" in done.err


@pytest.mark.slow
def test_passes_are_confirmed_on_the_cluster(user, cluster, tmp_path):
    cluster.workers("only")
    counter = f"{tmp_path}/count{{{{ n }}}}"
    script = f"echo >> {counter}; (( {{{{ n }}}} == 1 || ($(wc -l < {counter}) + {{{{ n }}}}) % 2 ))"
    done = user.run(f"axes: {{n: [1, 2, 3]}}\nrun: '{script}'", "--scheduler", cluster.address)
    assert [finding["when"] for finding in done.json["findings"]] == [{"n": ["2", "3"]}]
