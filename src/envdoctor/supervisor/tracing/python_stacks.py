"""Run python_probe.py inside a stopped Python process. Nothing is loaded into a process before its deadline."""

import ast
import os
from contextlib import suppress
from typing import Any

from .. import libc
from .debugger import Debugger

SYMBOLS = (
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


def read_python_stacks(
    debugger: Debugger, threads: list[int], active: list[int], symbols: dict[str, int], path: str, seconds: float
) -> dict[str, Any]:
    """Return the stacks of the threads, by id, and of the asyncio tasks.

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
