"""Run one shell script until it exits, and then kill the processes that it left."""

import os
import re
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from . import libc, process_tree
from .outputs import CHUNK_BYTES, OutputCapture
from .protocol import MAX_TIMEOUTS, SITE_MARK, ClientDisconnected, Reply, Request, Step
from .setup import machine_setup
from .tracing.tracer import Tracer, install_filter

_SAMPLE_SECONDS = 0.05
_MAX_EVENTS_AT_ONCE = 256
_MIN_EXTENSION = 0.1
_MAX_READING_SECONDS = 10
_QUIET_SECONDS = 0.25
_MAX_DRAIN_SECONDS = 3
# For this long before the deadline, it is measured which threads are busy.
_WATCH_SECONDS = 0.25
_POLL_SECONDS = 0.01
# The byte that starts a shell whose tracer records the files that it opens.
_LIST_OPENED = b"o"
_SHELL = ("bash", "-eo", "pipefail", "-c")
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127
_MAX_WORDS = 200
# Linux refuses an argument of 128 KiB.
_MAX_ARGUMENT_BYTES = 100 << 10


class _ResourceMonitor:
    """Tracks the least free disk space, and checks memory use against a limit."""

    def __init__(self, folders: list[str], memory: int | None) -> None:
        self.least_free = 1 << 62
        self._folders = folders
        self._memory = memory if libc.LINUX else None
        self._next_sample = 0.0

    def sample_disks(self) -> None:
        """Update `least_free`. A disk with no inodes left counts as full.

        One check at the end is not enough: a program that fills a disk often frees it again.
        """
        for folder in self._folders:
            with suppress(OSError):
                space = os.statvfs(folder)
                free = 0 if space.f_files and not space.f_favail else space.f_bavail * space.f_frsize
                self.least_free = min(self.least_free, free)

    def is_over_memory_limit(self) -> bool:
        """Return whether the step uses too much memory. It is sampled at most once in each interval."""
        if not self._memory or time.monotonic() < self._next_sample:
            return False
        self._next_sample = time.monotonic() + _SAMPLE_SECONDS
        return process_tree.memory_in_use() > self._memory


def run_step(
    step: Step, request: Request, scratch: str, folder: str, env: dict[str, str], progress: Callable[[str], None]
) -> Reply:
    """Run the step in `folder`, and return the fields of a StepResult."""
    process_tree.adopt_orphans()
    earlier_oom_kills = process_tree.count_oom_kills()
    tracer = Tracer(request.get("libraries"), process_tree.CpuTimes(step["timeout"]))
    output = OutputCapture(step.get("pattern"), progress if step.get("progress") else None)
    monitor = _ResourceMonitor([request["scratch"], folder, *request.get("protect", [])], request.get("memory"))
    wakeup_reader, wakeup_writer = os.pipe()
    os.set_blocking(wakeup_writer, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    # The shell waits on this pipe until the tracer is attached.
    start_reader, start_writer = os.pipe()
    started = time.monotonic()
    shell = os.fork()
    if shell == 0:
        os.close(start_writer)
        _exec_shell(step["script"], request, folder, env, output.writers, start_reader)
    for writer in output.writers:
        os.close(writer)
    processes = []
    try:
        traced = step.get("trace", False) and tracer.attach(shell, list_opened=step.get("list_opened", False))
        os.write(start_writer, _LIST_OPENED if traced and step.get("list_opened") else b"!")
        for deadline in _deadlines(started, step["timeout"], tracer):
            ending = _wait_for_shell(shell, tracer, output, wakeup_reader, deadline - _WATCH_SECONDS, monitor)
            if ending == "timeout":
                from .tracing.activity import Activity

                activity = Activity()
                ending = _wait_for_shell(shell, tracer, output, wakeup_reader, deadline, monitor)
            if ending != "timeout":
                break
        seconds = time.monotonic() - started
        crashes = list(tracer.crashes)
        if isinstance(ending, int):
            _drain_output(shell, tracer, output, wakeup_reader, may_pass=ending == 0)
        elif ending == "timeout" and "trace" in step and libc.LINUX:
            from .tracing.hang import HangInspector

            inspector = HangInspector(
                request.get("libraries"), scratch, lambda: _wait_for_output(output, wakeup_reader, _POLL_SECONDS)
            )
            processes = inspector.inspect(activity, tracer.suspended)
    finally:
        process_tree.kill_all(shell)
        signal.set_wakeup_fd(-1)
        for descriptor in (wakeup_reader, wakeup_writer, start_reader, start_writer):
            os.close(descriptor)
    reply = {
        "exit": ending if isinstance(ending, int) else 128 + signal.SIGKILL,
        "seconds": round(seconds, 3),
        "timed_out": ending == "timeout",
        "oom_killed": _was_oom_killed(ending, tracer, earlier_oom_kills),
        "free_bytes": monitor.least_free,
        "traced": traced,
        "offline": _is_offline(),
        "crlf_script": isinstance(ending, int) and ending != 0 and _names_crlf_script(step["script"], folder, ending),
        "deaths": crashes,
        "ptrace_user": tracer.ptrace_user,
        "processes": processes,
        "opened": list(tracer.opened),
        **output.finish(),
    }
    if "trace" in step and (ending or crashes):
        from .tracing.sources import read_context

        reply |= read_context(reply, folder)
    return reply | (_list_packages(reply["output"]) if step.get("list_packages") else {})


def _list_packages(output: str) -> Reply:
    sites = [text.partition("\n")[0] for text in output.split(SITE_MARK)[1:]]
    if not sites:
        return {}
    from .installed import add_files, read_pip_packages

    return {"installed": add_files(read_pip_packages(sites))}


def _was_oom_killed(ending: int | str, tracer: Tracer, earlier_kills: int) -> bool:
    killed = tracer.saw_sigkill or ending == 128 + signal.SIGKILL
    # Outside a container the count is for the whole machine, so it matters only if one of our processes was killed.
    return ending == "oom" or ((killed or os.getpid() == 1) and process_tree.count_oom_kills() > earlier_kills)


def _deadlines(started: float, timeout: float, tracer: Tracer) -> Iterator[float]:
    """Yield the deadline, and then later ones that make up for time spent waiting for a CPU or for the tracer.

    This keeps a busy machine from turning a pass into a timeout.
    """
    allowed = timeout
    while True:
        reading = min(tracer.seconds_reading, _MAX_READING_SECONDS)
        yield started + allowed + reading
        earlier = allowed
        lost = tracer.cpu_times.seconds_lost(time.monotonic() - started - tracer.seconds_reading)
        allowed = min(timeout + lost, MAX_TIMEOUTS * timeout)
        was_reading = reading < min(tracer.seconds_reading, _MAX_READING_SECONDS)
        if allowed < earlier + _MIN_EXTENSION * timeout and not was_reading:
            return


def _wait_for_shell(
    shell: int, tracer: Tracer, output: OutputCapture, wakeup_reader: int, deadline: float, monitor: _ResourceMonitor
) -> int | str:
    """Collect output until the shell exits. Return its exit code, or "oom" or "timeout"."""
    while (now := time.monotonic()) < deadline:
        monitor.sample_disks()
        tracer.cpu_times.sample()
        if monitor.is_over_memory_limit():
            return "oom"
        code, more = _reap(shell, tracer)
        if code is not None:
            return code
        _wait_for_output(output, wakeup_reader, 0 if more else min(deadline - now, _SAMPLE_SECONDS))
    return "timeout"


def _drain_output(shell: int, tracer: Tracer, output: OutputCapture, wakeup_reader: int, *, may_pass: bool) -> None:
    """Collect the output that a process such as `tee` passes on after the shell has exited.

    A daemon may keep the pipes open for good, so this also stops when every process is idle, unless the step needs
    only a match in its output to pass.
    """
    started = last_active = time.monotonic()
    while output.open_readers and (now := time.monotonic()) < started + _MAX_DRAIN_SECONDS:
        if now > last_active + _QUIET_SECONDS:
            if not (process_tree.is_any_busy() or (may_pass and output.lacks_match())):
                return
            last_active = now
        _, more = _reap(shell, tracer)
        if _wait_for_output(output, wakeup_reader, 0 if more else _SAMPLE_SECONDS):
            last_active = time.monotonic()


def _wait_for_output(output: OutputCapture, wakeup_reader: int, seconds: float) -> bool:
    """Wait for output or for a child's event. Read the output, and return whether there was any."""
    any_output = False
    for ready in select.select([0, wakeup_reader, *output.open_readers], [], [], seconds)[0]:
        if ready == 0:
            raise ClientDisconnected
        if ready == wakeup_reader:
            os.read(wakeup_reader, CHUNK_BYTES)
        else:
            any_output |= output.read(ready)
    return any_output


def _is_offline() -> bool:
    """Return whether the table of routes has nothing but its heading."""
    return libc.LINUX and len(libc.read("/proc/net/route").splitlines()) <= 1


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


def _exec_shell(
    script: str, request: Request, folder: str, env: dict[str, str], writers: list[int], start_reader: int
) -> NoReturn:
    """Replace this child process with bash, which runs the script, once a byte arrives on `start_reader`."""
    try:
        os.setpgid(0, 0)  # as a terminal's shell does; the leader of a session could not call setpgrp()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(writers[0], 1)
        os.dup2(writers[1], 2)
        if len(script.encode()) > _MAX_ARGUMENT_BYTES:
            script = _pass_on_stdin(script, request["scratch"])
        os.chdir(folder)
        # Python ignores two of these, and a background job inherits the others ignored.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            libc.write("/proc/self/oom_score_adj", "1000")  # so that the kernel picks the repro, not the supervisor
        if start := os.read(start_reader, 1):
            machine_setup.apply_settings(request.get("machine", {}), writers)
            if start == _LIST_OPENED:
                install_filter()
            os.execvpe(_SHELL[0], [*_SHELL, script], env)
    except Exception as error:
        os.write(2, f"cannot start bash: {error}\n".encode())
    finally:
        os._exit(_NOT_FOUND)


def _names_crlf_script(script: str, folder: str, code: int) -> bool:
    """Return whether a script that exited with `code` names a file that Windows line endings keep from running."""
    for word in re.findall(r"[\w./-]+", script)[:_MAX_WORDS]:
        path = os.path.join(folder, word)
        if not os.path.isfile(path):
            continue
        with suppress(OSError), open(path, "rb") as file:
            line = file.readline(1000)
            # Python and most other languages accept CRLF, except in the #! line.
            is_shell = word.endswith((".sh", ".bash")) or re.match(rb"#!.*sh\s", line)
            not_started = line.startswith(b"#!") and code in (_CANNOT_EXECUTE, _NOT_FOUND)
            if line.endswith(b"\r\n") and (is_shell or not_started):
                return True
    return False


def _pass_on_stdin(script: str, scratch: str) -> str:
    """Put the script on stdin, and return a short one that reads and runs it."""
    import tempfile

    with tempfile.TemporaryFile(dir=scratch) as file:
        file.write(script.encode() + b"\0")
        file.seek(0)
        os.dup2(file.fileno(), 0)
    return 'IFS= read -rd ""; exec </dev/null; eval "$REPLY"'
