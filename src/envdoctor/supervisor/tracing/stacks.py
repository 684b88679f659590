"""Read the native stacks and the symbols of a stopped process, with elfutils' libdw."""

import ctypes
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from ctypes import byref, c_bool, c_char_p, c_uint64, c_void_p
from typing import Any

from . import debug_info, libdw

_MAX_FRAMES = 128
_INTERPRETER = re.compile(r"/(?:lib)?python\d[^/]*$")
_NEXT, _STOP = 0, 1


@contextmanager
def open_process(pid: int, libraries: str) -> Iterator["ProcessReader"]:
    """Open a process for reading. `libraries` is the folder that holds libdw. Raise OSError if that fails."""
    dw = libdw.load(libraries)
    finders = [
        ctypes.cast(finder, c_void_p) for finder in (dw.dwfl_linux_proc_find_elf, dw.dwfl_build_id_find_debuginfo)
    ]
    callbacks = (c_void_p * 4)(*finders)
    session = dw.dwfl_begin(callbacks)
    try:
        if (
            dw.dwfl_linux_proc_report(session, pid)
            or dw.dwfl_report_end(session, None, None)
            or dw.dwfl_linux_proc_attach(session, pid, True)
        ):
            raise OSError(f"cannot read process {pid}")
        yield ProcessReader(session, libraries)
    finally:
        dw.dwfl_end(session)


class ProcessReader:
    """Reads one process, whose threads the caller has stopped with ptrace."""

    def __init__(self, session: int, libraries: str) -> None:
        self._dw, self._session, self._libraries = libdw.load(libraries), session, libraries
        self._described: dict[int, dict[str, Any]] = {}

    def read_addresses(self, thread: int) -> list[int]:
        """Return the code address of each frame, innermost first. A caller's is one byte before where it resumes."""
        addresses: list[int] = []
        visited = 0

        def on_frame(frame: int, _: int) -> int:
            nonlocal visited
            address, interrupted = c_uint64(), c_bool()
            if not self._dw.dwfl_frame_pc(frame, byref(address), byref(interrupted)):
                return _STOP
            if interrupted:
                addresses.clear()  # the frames so far are a signal handler, such as Python's, that raised it again
            # A return address may already be in the next function.
            addresses.append(address.value if interrupted else address.value - 1)
            visited += 1
            return _NEXT if visited < _MAX_FRAMES else _STOP

        self._dw.dwfl_getthread_frames(self._session, thread, libdw.OnFrame(on_frame), None)
        return addresses

    def describe_frames(self, addresses: list[int]) -> list[dict[str, Any]]:
        """Return the function, the library and the place in the source at each address."""
        for address in addresses:
            if address not in self._described:
                self._described[address] = self._describe_frame(address, address == addresses[0])
        return [self._described[address] for address in addresses]

    def find_symbols(self, names: Collection[str], library_pattern: str) -> dict[str, int]:
        """Return the addresses of the global symbols that are defined in a library whose path matches."""
        wanted = {name.encode() for name in names}
        found: dict[str, int] = {}

        def on_module(module: int, _data: int, path: bytes, _start: int, _argument: int) -> int:
            if not re.search(library_pattern, os.fsdecode(path)):
                return _NEXT
            symbol, address = libdw.Symbol(), c_uint64()
            first = self._dw.dwfl_module_getsymtab_first_global(module)
            for index in range(first, self._dw.dwfl_module_getsymtab(module)):
                name = self._dw.dwfl_module_getsym_info(module, index, byref(symbol), byref(address), None, None, None)
                name = (name or b"").partition(b"@")[0]
                if name in wanted and symbol.size:
                    found[name.decode()] = address.value
            return _NEXT

        self._dw.dwfl_getmodules(self._session, libdw.OnModule(on_module), None, 0)
        return found

    def _describe_frame(self, address: int, is_innermost: bool) -> dict[str, Any]:
        module = self._dw.dwfl_addrmodule(self._session, address)
        if not module:
            return {"function": None, "library": ""}
        offset, symbol = c_uint64(), libdw.Symbol()
        name = self._dw.dwfl_module_addrinfo(module, address, byref(offset), byref(symbol), None, None, None)
        # In a stripped file the nearest symbol is some other function.
        function = None
        if name and offset.value < symbol.size:
            function = self._demangle(name.partition(b"@")[0])
        library = (self._dw.dwfl_module_info(module, *[None] * 7) or b"").decode(errors="replace")
        # The interpreter has a great deal of debug information, and its lines matter only where it has stopped.
        if _INTERPRETER.search(library) and not is_innermost:
            return {"function": function, "library": library, "size": symbol.size if function else 0}
        *inlined, (_, file, line) = debug_info.find_places(self._dw, module, address)
        return {
            "function": function,
            "library": library,
            "size": symbol.size if function else 0,
            "file": file,
            "line": line,
            "inlined": [
                {"function": self._demangle(name) if name else None, "library": "", "file": file, "line": line}
                for name, file, line in inlined
            ],
        }

    def _demangle(self, name: bytes) -> str:
        if name.startswith(b"_Z"):
            demangle = ctypes.CDLL(f"{self._libraries}/libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = c_char_p
            name = demangle(name, None, None, None) or name
        return name.decode(errors="replace")
