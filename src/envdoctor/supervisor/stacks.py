"""Read the native stack of a stopped thread, with elfutils' libdw."""

import ctypes
import os
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

_MAX_FRAMES = 128
_NEXT, _STOP = 0, 1
_OnFrame = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
_Address = POINTER(c_uint64)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "dwfl_begin": (c_void_p, c_void_p),
    "dwfl_end": (None, c_void_p),
    "dwfl_linux_proc_report": (c_int, c_void_p, c_int),
    "dwfl_report_end": (c_int, c_void_p, c_void_p, c_void_p),
    "dwfl_linux_proc_attach": (c_int, c_void_p, c_int, c_bool),
    "dwfl_getthread_frames": (c_int, c_void_p, c_int, _OnFrame, c_void_p),
    "dwfl_frame_pc": (c_bool, c_void_p, _Address, POINTER(c_bool)),
    "dwfl_addrmodule": (c_void_p, c_void_p, c_uint64),
    "dwfl_module_info": (c_char_p, c_void_p, *[c_void_p] * 7),
    "dwfl_module_addrinfo": (c_char_p, c_void_p, c_uint64, _Address, c_void_p, c_void_p, c_void_p, c_void_p),
}


class _Symbol(ctypes.Structure):
    _fields_ = (("name_and_kind", c_uint64), ("value", c_uint64), ("size", c_uint64))


def read_stack(thread: int, libraries: str) -> list[dict[str, Any]]:
    """Return the thread's frames, innermost first. `libraries` is the folder that holds libdw."""
    dw = _load_libdw(libraries)
    finders = [
        ctypes.cast(finder, c_void_p) for finder in (dw.dwfl_linux_proc_find_elf, dw.dwfl_build_id_find_debuginfo)
    ]
    callbacks = (c_void_p * 4)(*finders)
    session = dw.dwfl_begin(callbacks)
    try:
        if dw.dwfl_linux_proc_report(session, thread) or dw.dwfl_report_end(session, None, None):
            return []
        if dw.dwfl_linux_proc_attach(session, thread, True):
            return []
        addresses = _read_addresses(dw, session, thread)
        described = {address: _describe_frame(dw, session, address, libraries) for address in set(addresses)}
        return [described[address] for address in addresses]
    finally:
        dw.dwfl_end(session)


def _read_addresses(dw: ctypes.CDLL, session: int, thread: int) -> list[int]:
    """Return the code address of each frame."""
    addresses: list[int] = []
    visited = 0

    def on_frame(frame: int, _: int) -> int:
        nonlocal visited
        address, interrupted = c_uint64(), c_bool()
        if not dw.dwfl_frame_pc(frame, byref(address), byref(interrupted)):
            return _STOP
        if interrupted:
            addresses.clear()  # the frames so far are a signal handler, such as Python's, that raised it again
        # A return address may already be in the next function.
        addresses.append(address.value if interrupted else address.value - 1)
        visited += 1
        return _NEXT if visited < _MAX_FRAMES else _STOP

    dw.dwfl_getthread_frames(session, thread, _OnFrame(on_frame), None)
    return addresses


def _describe_frame(dw: ctypes.CDLL, session: int, address: int, libraries: str) -> dict[str, Any]:
    """Return the function and the library at an address."""
    module = dw.dwfl_addrmodule(session, address)
    if not module:
        return {"function": None, "library": ""}
    offset, symbol = c_uint64(), _Symbol()
    name = dw.dwfl_module_addrinfo(module, address, byref(offset), byref(symbol), None, None, None)
    # In a stripped file the nearest symbol is some other function.
    function = None
    if name and offset.value < symbol.size:
        function = _demangle(name.partition(b"@")[0], libraries)
    library = os.path.basename(dw.dwfl_module_info(module, *[None] * 7) or b"").decode(errors="replace")
    return {"function": function, "library": library, "size": symbol.size if function else 0}


def _demangle(name: bytes, libraries: str) -> str:
    if name.startswith(b"_Z"):
        demangle = ctypes.CDLL(f"{libraries}/libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p
        name = demangle(name, None, None, None) or name
    return name.decode(errors="replace")


@cache
def _load_libdw(libraries: str) -> ctypes.CDLL:
    os.environ.pop("DEBUGINFOD_URLS", None)
    dw = ctypes.CDLL(f"{libraries}/libdw.so.1")
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(dw, name)
        function.restype, function.argtypes = result, arguments
    return dw
