"""Run one piece of shell text until its shell exits, and then end whatever it left."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from . import libc, process_tree
from .capture import CHUNK, Output
from .monitor import INTERVAL, ResourceMonitor
from .protocol import MAX_TIMEOUTS, ClientDisconnected, Reply, Request, Step
from .tracer import Tracer

_SHELL = ("bash", "-eo", "pipefail", "-c")
_MAX_EVENTS_AT_ONCE = 256
_NOT_FOUND = 127
_LEAST_EXTENSION = 0.1


def run_step(step: Step, request: Request, folder: str, env: dict[str, str], progress: Callable[[str], None]) -> Reply:
    process_tree.adopt_orphans()
    oom_kills = process_tree.oom_kills()
    tracer = Tracer(request.get("libraries"))
    output = Output(step.get("pattern"), progress if step.get("progress") else None)
    gauges = ResourceMonitor([request["scratch"], folder, *request.get("protect", [])], request.get("memory"))
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    gate, opener = os.pipe()
    started = time.monotonic()
    if not (shell := os.fork()):
        _become_shell(step["script"], folder, env, output.writers, gate, opener)
    try:
        traced = step.get("trace", False) and tracer.attach(shell)
        os.write(opener, b"!")
        for deadline in _deadlines(started, step["timeout"]):
            if (ending := _watch(shell, tracer, output, wake, deadline, gauges)) != "timeout":
                break
        seconds = time.monotonic() - started
    finally:
        process_tree.kill_all(shell)
        signal.set_wakeup_fd(-1)
        for descriptor in (wake, waker, gate, opener, *output.writers):
            os.close(descriptor)
    killed = tracer.saw_sigkill or ending == 128 + signal.SIGKILL
    return {
        "exit": ending if isinstance(ending, int) else 128 + signal.SIGKILL,
        "seconds": round(seconds, 3),
        "timed_out": ending == "timeout",
        "oom_killed": ending == "oom" or ((killed or os.getpid() == 1) and process_tree.oom_kills() > oom_kills),
        "free_bytes": gauges.least_free,
        "traced": traced,
        "deaths": tracer.deaths,
        **output.finish(),
    }


def _become_shell(
    script: str, folder: str, env: dict[str, str], writers: list[int], gate: int, opener: int
) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(writers[0], 1)
        os.dup2(writers[1], 2)
        os.chdir(folder)
        os.umask(0o022)
        # Python ignores two of these, and a background job inherits the others ignored.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            libc.write("/proc/self/oom_score_adj", "1000")  # so that the kernel picks the repro, not its watcher
        os.close(opener)
        if os.read(gate, 1):
            os.execvpe(_SHELL[0], [*_SHELL, script], env)
    except Exception as error:
        os.write(2, f"cannot start bash: {error}\n".encode())
    finally:
        os._exit(_NOT_FOUND)


def _deadlines(started: float, timeout: float) -> Iterator[float]:
    """Time spent queueing for a processor is given back, so that a busy machine does not turn a pass into a timeout."""
    allowed = timeout
    while True:
        yield started + allowed
        earlier, allowed = allowed, min(timeout + process_tree.seconds_queued(), MAX_TIMEOUTS * timeout)
        if allowed < earlier + _LEAST_EXTENSION * timeout:
            return


def _watch(
    shell: int, tracer: Tracer, output: Output, wake: int, deadline: float, gauges: ResourceMonitor
) -> int | str:
    """The shell's exit code, or the limit that it met."""
    while (now := time.monotonic()) < deadline:
        gauges.read_disks()
        if gauges.over_memory():
            return "oom"
        code, more = _reap(shell, tracer)
        if code is not None:
            return code
        patience = 0 if more else min(deadline - now, INTERVAL)
        for ready in select.select([0, wake, *output.readers], [], [], patience)[0]:
            if ready == 0:
                raise ClientDisconnected
            if ready == wake:
                os.read(wake, CHUNK)
            else:
                output.read(ready)
    return "timeout"


def _reap(shell: int, tracer: Tracer) -> tuple[int | None, bool]:
    """The shell's exit code if it has one, and whether events are still waiting."""
    code = None
    for _ in range(_MAX_EVENTS_AT_ONCE):
        try:
            pid, status = os.waitpid(-1, os.WNOHANG | process_tree.ALL_CHILDREN)
        except ChildProcessError:
            pid = 0
        if not pid:
            return code, False
        if os.WIFSTOPPED(status):
            tracer.stopped(pid, status)
            continue
        if os.WIFSIGNALED(status):
            tracer.killed(pid, os.WTERMSIG(status))
        if pid == shell:
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return code, True
