"""Helpers that time commands. A command that fails stops the benchmark."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The work, envdoctor's seconds, a peer's seconds in the same run, and the target.
Row = tuple[str, float, float | None, str]
ENVDOCTOR = str(Path(sys.executable).with_name("envdoctor"))
JOBS = 2


def call(command: Sequence[object], folder: Path, *, allowed: Sequence[int] = (0,), **variables: object) -> int:
    """Run a command, and return its peak memory in megabytes."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # it would make a peer compile its packages at every run
    with subprocess.Popen(
        list(map(str, command)), cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in allowed:
        raise SystemExit(f"{command} exited {process.returncode}:\n{output[-3000:].decode(errors='replace')}")
    return usage.ru_maxrss >> 10


def two_at_a_time(work: Callable[[object], object], items: Sequence[object]) -> None:
    """Call `work` on each item, on two threads."""
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(work, items))


def race(*competitors: Callable[[], object], before: Callable[[], object] = lambda: None, times: int) -> list[float]:
    """Return each competitor's median time. They take turns, so that a change in load affects them alike."""
    rounds = []
    for _ in range(times):
        before()
        rounds.append([seconds(work) for work in competitors])
    return [statistics.median(taken) for taken in zip(*rounds, strict=True)]


def seconds(work: Callable[[], object]) -> float:
    """Return how long `work` takes."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
