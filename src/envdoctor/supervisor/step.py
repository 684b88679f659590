"""Run one shell script until it exits, and then kill the processes that it left."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from . import libc, machine_setup, process_tree
from .capture import CHUNK_BYTES, OutputCapture
from .monitor import INTERVAL, ResourceMonitor
from .protocol import MAX_TIMEOUTS, ClientDisconnected, Reply, Request, Step
from .tracer import Tracer

_SHELL = ("bash", "-eo", "pipefail", "-c")
_MAX_EVENTS_AT_ONCE = 256
_NOT_FOUND = 127
_MIN_EXTENSION = 0.1


def run_step(step: Step, request: Request, folder: str, env: dict[str, str], progress: Callable[[str], None]) -> Reply:
    """Run the step in `folder`, and return the fields of a StepResult."""
    process_tree.adopt_orphans()
    earlier_oom_kills = process_tree.count_oom_kills()
    tracer = Tracer(request.get("libraries"))
    output = OutputCapture(step.get("pattern"), progress if step.get("progress") else None)
    monitor = ResourceMonitor([request["scratch"], folder, *request.get("protect", [])], request.get("memory"))
    wakeup_reader, wakeup_writer = os.pipe()
    os.set_blocking(wakeup_writer, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    # The shell waits on this pipe until the tracer is attached.
    start_reader, start_writer = os.pipe()
    started = time.monotonic()
    shell = os.fork()
    if shell == 0:
        _exec_shell(step["script"], folder, env, request.get("machine", {}), output.writers, start_reader, start_writer)
    try:
        traced = step.get("trace", False) and tracer.attach(shell)
        os.write(start_writer, b"!")
        for deadline in _deadlines(started, step["timeout"]):
            ending = _wait_for_shell(shell, tracer, output, wakeup_reader, deadline, monitor)
            if ending != "timeout":
                break
        seconds = time.monotonic() - started
    finally:
        process_tree.kill_all(shell)
        signal.set_wakeup_fd(-1)
        for descriptor in (wakeup_reader, wakeup_writer, start_reader, start_writer, *output.writers):
            os.close(descriptor)
    killed = tracer.saw_sigkill or ending == 128 + signal.SIGKILL
    oom_killed = ending == "oom"
    # Outside a container the count is for the whole machine, so it matters only if one of our processes was killed.
    if not oom_killed and (killed or os.getpid() == 1):
        oom_killed = process_tree.count_oom_kills() > earlier_oom_kills
    return {
        "exit": ending if isinstance(ending, int) else 128 + signal.SIGKILL,
        "seconds": round(seconds, 3),
        "timed_out": ending == "timeout",
        "oom_killed": oom_killed,
        "free_bytes": monitor.least_free,
        "traced": traced,
        "deaths": tracer.crashes,
        **output.finish(),
    }


def _exec_shell(
    script: str,
    folder: str,
    env: dict[str, str],
    machine: dict[str, str],
    writers: list[int],
    start_reader: int,
    start_writer: int,
) -> NoReturn:
    """Replace this child process with bash, which runs the script."""
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(writers[0], 1)
        os.dup2(writers[1], 2)
        os.chdir(folder)
        # Python ignores two of these, and a background job inherits the others ignored.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            libc.write("/proc/self/oom_score_adj", "1000")  # so that the kernel picks the repro, not the supervisor
        os.close(start_writer)
        if os.read(start_reader, 1):
            machine_setup.apply_settings(machine, writers)
            os.execvpe(_SHELL[0], [*_SHELL, script], env)
    except Exception as error:
        os.write(2, f"cannot start bash: {error}\n".encode())
    finally:
        os._exit(_NOT_FOUND)


def _deadlines(started: float, timeout: float) -> Iterator[float]:
    """Yield the deadline, and then later ones that make up for time spent waiting for a CPU.

    This keeps a busy machine from turning a pass into a timeout.
    """
    allowed = timeout
    while True:
        yield started + allowed
        earlier = allowed
        allowed = min(timeout + process_tree.seconds_queued(), MAX_TIMEOUTS * timeout)
        if allowed < earlier + _MIN_EXTENSION * timeout:
            return


def _wait_for_shell(
    shell: int, tracer: Tracer, output: OutputCapture, wakeup_reader: int, deadline: float, monitor: ResourceMonitor
) -> int | str:
    """Collect output until the shell exits. Return its exit code, or "oom" or "timeout"."""
    while (now := time.monotonic()) < deadline:
        monitor.sample_disks()
        if monitor.is_over_memory_limit():
            return "oom"
        code, more = _reap(shell, tracer)
        if code is not None:
            return code
        wait_seconds = 0 if more else min(deadline - now, INTERVAL)
        for ready in select.select([0, wakeup_reader, *output.readers], [], [], wait_seconds)[0]:
            if ready == 0:
                raise ClientDisconnected
            if ready == wakeup_reader:
                os.read(wakeup_reader, CHUNK_BYTES)
            else:
                output.read(ready)
    return "timeout"


def _reap(shell: int, tracer: Tracer) -> tuple[int | None, bool]:
    """Handle child events. Return the shell's exit code if it has exited, and whether more events may be waiting."""
    code = None
    for _ in range(_MAX_EVENTS_AT_ONCE):
        try:
            pid, status = os.waitpid(-1, os.WNOHANG | process_tree.ALL_CHILDREN)
        except ChildProcessError:
            pid = 0
        if not pid:
            return code, False
        if os.WIFSTOPPED(status):
            tracer.on_stop(pid, status)
            continue
        if os.WIFSIGNALED(status):
            tracer.on_kill(pid, os.WTERMSIG(status))
        if pid == shell:
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return code, True
