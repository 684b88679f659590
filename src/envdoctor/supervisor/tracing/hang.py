"""Record what each process and thread is doing at the deadline, and make it write out what it has printed."""

import ast
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .. import libc, process_tree
from .activity import Activity
from .debugger import Debugger
from .stacks import ProcessReader, open_process
from .tracer import read_program_name

_MAX_PROCESSES = 32
_MAX_THREADS = 64
_MAX_BUSY_THREADS = 4
# No further process is read after this long.
_MAX_SECONDS = 8
# A call that returns within this time is not the one that loops.
_LOOP_SECONDS = 0.3
_RUNTIME_LIBRARIES = r"/(?:libc[.-]|libpthread|ld-musl|(?:lib)?python)[^/]*$"
_STDOUT = "_IO_2_1_stdout_"
# A damaged process may give addresses and reports that make no sense.
_READ_ERRORS = (OSError, ValueError, OverflowError)

Record = dict[str, Any]
_PYTHON_SYMBOLS = (
    "pthread_create",
    "pthread_self",
    "Py_IsInitialized",
    "PyGILState_Check",
    "PyGILState_Ensure",
    "PyEval_SaveThread",
    "PyRun_SimpleStringFlags",
)
_HANDOVER_SECONDS = 1
_PROBE_SECONDS = 3
_SCRIPT = """
try: exec({code!r}, {{}})
except BaseException: pass
\0"""


class HangInspector:
    """Inspects the descendants of this process. They cannot go on afterwards, and must be killed."""

    def __init__(self, libraries: str | None, scratch: str, wait_for_event: Callable[[], object]) -> None:
        self._libraries, self._scratch = libraries, scratch
        self._debugger = Debugger(wait_for_event)

    def inspect(self, activity: Activity, suspended: set[int]) -> list[Record]:
        """Return the processes, parents first. What cannot be read is left out."""
        processes = []
        pids = process_tree.list_descendants()
        for pid in pids[:_MAX_PROCESSES]:
            with suppress(OSError):
                processes.append(_describe_process(pid, activity, suspended))
        processes = [process for process in processes if process["threads"]]
        if processes and len(pids) > _MAX_PROCESSES:
            processes[0]["partial"] = True
        deadline = time.monotonic() + _MAX_SECONDS
        with suppress(OSError):
            self._debugger.stop(process_tree.list_threads())
            for process in processes:
                if self._libraries and time.monotonic() < deadline:
                    with suppress(*_READ_ERRORS), open_process(process["threads"][0]["id"], self._libraries) as reader:
                        self._inspect_process(process, reader)
            # A program such as `tee` must pass on what the others have written out.
            readers = [process["pid"] for process in processes if process["threads"][0]["state"] == "pipe read"]
            self._debugger.resume(readers)
            self._debugger.wait_until(lambda: all(process_tree.read_state(pid) in "SZX" for pid in readers))
        return processes

    def _inspect_process(self, process: Record, reader: ProcessReader) -> None:
        threads = {thread["id"]: thread for thread in process["threads"] if thread["id"] in self._debugger.stopped}
        addresses = {number: reader.read_addresses(number) for number in threads}
        for number, thread in threads.items():
            thread["frames"] = reader.describe_frames(addresses[number])
        if not threads:
            return
        symbols = reader.find_symbols({"fflush", _STDOUT, *_PYTHON_SYMBOLS}, _RUNTIME_LIBRARIES)
        busy = [number for number, thread in threads.items() if thread["state"] == "busy"]
        if _STDOUT in symbols:
            with suppress(OSError):
                self._debugger.call(next(iter(threads)), symbols["fflush"], symbols[_STDOUT])
        if symbols.keys() >= set(_PYTHON_SYMBOLS):
            self._inspect_python(process, threads, symbols, _LOOP_SECONDS if busy else 0)
        elif "/libjvm.so" in libc.read(f"/proc/{process['pid']}/maps"):
            self._request_thread_dump(process["pid"])
        else:
            for number in busy[:_MAX_BUSY_THREADS]:
                if all(frame["library"] for frame in threads[number]["frames"]):
                    callers = [address + 1 for address in addresses[number][1:]]
                    threads[number]["returned"] = self._debugger.count_returns(number, callers, _LOOP_SECONDS)

    def _inspect_python(
        self, process: Record, threads: dict[int, Record], symbols: dict[str, int], seconds: float
    ) -> None:
        path = os.path.join(self._scratch, f"stacks-{process['pid']}")
        active = [number for number, thread in threads.items() if thread["has_run"] and thread["state"] != "stopped"]
        try:
            report = _read_python_stacks(self._debugger, list(threads), active, symbols, path, seconds)
        finally:
            self._debugger.stop(_list_threads(process["pid"]))
        for number, thread in threads.items():
            if number in report["threads"]:
                found = report["threads"][number]
                thread |= {"python_frames": found["frames"], "returned": found["returned"]}
                thread["name"] = found["name"] or thread["name"]
        process["tasks"] = [{"name": task["name"], "python_frames": task["frames"]} for task in report["tasks"]]

    def _request_thread_dump(self, pid: int) -> None:
        """Have a Java virtual machine print the stacks of its threads, as it does for SIGQUIT."""
        handled = int(libc.read_fields(f"/proc/{pid}/status").get("SigCgt", "0"), 16)
        if handled & (1 << (signal.SIGQUIT - 1)):
            os.kill(pid, signal.SIGQUIT)
            self._debugger.resume(_list_threads(pid))
            self._debugger.wait_until(lambda: False)
            self._debugger.stop(_list_threads(pid))


def _describe_process(pid: int, activity: Activity, suspended: set[int]) -> Record:
    threads = []
    alive = [thread for thread in _list_threads(pid) if process_tree.read_state(thread) not in "ZX"]
    have_run = {thread for thread in alive[:_MAX_THREADS] if activity.has_run(thread)}
    for thread in alive[:_MAX_THREADS]:
        state = "stopped" if thread in suspended else activity.read_state(thread, len(have_run))
        name = libc.read(f"/proc/{thread}/comm").rstrip("\n")
        threads.append({"id": thread, "name": name, "state": state, "has_run": thread in have_run})
    parent = int(libc.read_fields(f"/proc/{pid}/status").get("PPid", 0))
    process = {"pid": pid, "parent": parent, "program": read_program_name(pid), "threads": threads, "tasks": []}
    return process | {"partial": len(alive) > _MAX_THREADS}


def _list_threads(pid: int) -> list[int]:
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


def _read_python_stacks(
    debugger: Debugger, threads: list[int], active: list[int], symbols: dict[str, int], path: str, seconds: float
) -> dict[str, Any]:
    """Run python_probe.py inside the process, and return the stacks of its threads, by id, and of its asyncio tasks.

    The probe watches the threads for `seconds`, and writes its report to `path`. Only the `active` threads continue
    meanwhile, since one of them may have to hand over the GIL. Any other could wake up and end the program.
    """
    if not debugger.call(threads[0], symbols["Py_IsInitialized"]):
        raise OSError("Python is not running")
    ids = {debugger.call(thread, symbols["pthread_self"]): thread for thread in threads}
    probe = debugger.start_thread(threads[0], symbols["pthread_create"])
    debugger.start_call(probe, symbols["PyGILState_Ensure"])
    debugger.resume(active)
    try:
        debugger.finish_call(probe, _HANDOVER_SECONDS if active else 0)
    except TimeoutError:
        holder = _release_gil(debugger, threads, symbols)
        debugger.resume(set(active) - {holder})
        debugger.finish_call(probe)
    source = libc.read(os.path.join(os.path.dirname(__file__), "python_probe.py"))
    script = _SCRIPT.format(code=f"{source}\nreport({path!r}, {seconds})")
    debugger.start_call(probe, symbols["PyRun_SimpleStringFlags"], script.encode(), 0)
    with suppress(OSError):  # the report is written before the flush, which may block
        debugger.finish_call(probe, _PROBE_SECONDS)
    try:
        report: dict[str, Any] = ast.literal_eval(libc.read(path))
    except SyntaxError:
        raise OSError("the probe wrote no report") from None
    report["threads"] = {ids.get(thread["ident"]): thread for thread in report["threads"]}
    return report


def _release_gil(debugger: Debugger, threads: list[int], symbols: dict[str, int]) -> int | None:
    """Release the GIL for a thread that is stuck in native code with it, and return that thread."""
    debugger.stop(threads)
    for thread in debugger.stopped.intersection(threads):
        if debugger.call(thread, symbols["PyGILState_Check"]):
            debugger.start_call(thread, symbols["PyEval_SaveThread"])
            return thread
    return None
