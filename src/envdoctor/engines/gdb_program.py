"""Run inside gdb: follow every process of the repro, and stop at the first crash signal.

gdb reads this file as text, so it imports nothing of envdoctor.
"""

from pathlib import Path
from typing import Any

import gdb  # type: ignore[import-untyped]

_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGSYS")
_SETTINGS = (
    "set detach-on-fork off",
    "set schedule-multiple on",
    "set print inferior-events off",
    "set print thread-events off",
    "set pagination off",
    "set confirm off",
    "set debuginfod enabled off",
    # The cell was measured with random addresses, and a container may not turn them off.
    "set disable-randomization off",
    "handle all nostop noprint pass",
    f"handle {' '.join(_CRASH_SIGNALS)} stop print pass",
)


class NextCrash(gdb.Command):  # type: ignore[misc]
    """Run all processes until one gets a crash signal. Unlike continue, it goes on when a child process ends."""

    def __init__(self, ignored_programs: list[str]) -> None:
        super().__init__("next-crash", gdb.COMMAND_RUNNING)
        self._ignored = {name[:15] for name in ignored_programs}  # Linux keeps 15 characters of a name
        self._stopped = False
        self.exit_code = 0
        gdb.events.stop.connect(self._on_stop)
        gdb.events.exited.connect(self._on_exit)

    def invoke(self, arguments: str, from_tty: bool) -> None:
        """Run the command. gdb calls this."""
        self._stopped = False
        if not _select_live_thread():
            gdb.execute("run", to_string=True)
        while not self._stopped and _find_repro().pid and _select_live_thread():
            gdb.execute("continue", to_string=True)
        if self._stopped:
            gdb.execute("backtrace 20")
        else:
            print(f"The command ended with exit code {self.exit_code}, and no process is stopped at a crash.")

    def _on_stop(self, event: Any) -> None:
        if isinstance(event, gdb.SignalEvent):
            name = Path(f"/proc/{gdb.selected_inferior().pid}/comm").read_text().strip()
            self._stopped = name not in self._ignored
        elif isinstance(event, gdb.BreakpointEvent):
            self._stopped = True

    def _on_exit(self, event: Any) -> None:
        if event.inferior.num == 1:
            signal = gdb.convenience_variable("_exitsignal")
            self.exit_code = getattr(event, "exit_code", 128 + int(signal or 0))


def start(ignored_programs: list[str]) -> None:
    """Set gdb up, and run to the first crash."""
    for setting in _SETTINGS:
        gdb.execute(setting, to_string=True)
    NextCrash(ignored_programs).invoke("", from_tty=False)


def _find_repro() -> Any:
    """Return the process that gdb started."""
    return min(gdb.inferiors(), key=lambda inferior: inferior.num)


def _select_live_thread() -> bool:
    """Select a thread that can be continued, and return whether there is one."""
    selected = gdb.selected_thread()
    if selected and selected.is_valid():
        return True
    for inferior in gdb.inferiors():
        for thread in inferior.threads():
            thread.switch()
            return True
    return False
