"""Read the native stacks, the symbols and the DWARF debug information of a stopped process, with elfutils' libdw."""

import ctypes
import os
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from ctypes import CDLL, POINTER, Array, byref, c_bool, c_char_p, c_int, c_size_t, c_ssize_t, c_uint64, c_void_p
from functools import cache
from typing import Any

_MAX_FRAMES = 128
_INTERPRETER = re.compile(r"/(?:lib)?python\d[^/]*$")
_NEXT, _STOP = 0, 1
OnFrame = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
OnModule = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_void_p)
# Dwarf_Die and Dwarf_Attribute, which only libdw looks into.
Entry = c_void_p * 4
_Address = POINTER(c_uint64)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "dwfl_begin": (c_void_p, c_void_p),
    "dwfl_end": (None, c_void_p),
    "dwfl_linux_proc_report": (c_int, c_void_p, c_int),
    "dwfl_report_end": (c_int, c_void_p, c_void_p, c_void_p),
    "dwfl_linux_proc_attach": (c_int, c_void_p, c_int, c_bool),
    "dwfl_getthread_frames": (c_int, c_void_p, c_int, OnFrame, c_void_p),
    "dwfl_frame_pc": (c_bool, c_void_p, _Address, POINTER(c_bool)),
    "dwfl_getmodules": (c_ssize_t, c_void_p, OnModule, c_void_p, c_ssize_t),
    "dwfl_addrmodule": (c_void_p, c_void_p, c_uint64),
    "dwfl_module_info": (c_char_p, c_void_p, *[c_void_p] * 7),
    "dwfl_module_addrinfo": (c_char_p, c_void_p, c_uint64, _Address, *[c_void_p] * 4),
    "dwfl_module_getsymtab": (c_int, c_void_p),
    "dwfl_module_getsymtab_first_global": (c_int, c_void_p),
    "dwfl_module_getsym_info": (c_char_p, c_void_p, c_int, c_void_p, _Address, *[c_void_p] * 3),
    "dwfl_module_getsrc": (c_void_p, c_void_p, c_uint64),
    "dwfl_lineinfo": (c_char_p, *[c_void_p] * 6),
    "dwfl_getsrclines": (c_int, c_void_p, POINTER(c_size_t)),
    "dwfl_onesrcline": (c_void_p, c_void_p, c_size_t),
    "dwfl_dwarf_line": (c_void_p, c_void_p, _Address),
    "dwarf_linebeginstatement": (c_int, c_void_p, POINTER(c_bool)),
    "dwarf_lineendsequence": (c_int, c_void_p, POINTER(c_bool)),
    "dwfl_line_comp_dir": (c_char_p, c_void_p),
    "dwfl_module_addrdie": (c_void_p, c_void_p, c_uint64, _Address),
    "dwarf_child": (c_int, c_void_p, c_void_p),
    "dwarf_siblingof": (c_int, c_void_p, c_void_p),
    "dwarf_haspc": (c_int, c_void_p, c_uint64),
    "dwarf_tag": (c_int, c_void_p),
    "dwarf_attr_integrate": (c_void_p, c_void_p, c_int, c_void_p),
    "dwarf_formstring": (c_char_p, c_void_p),
    "dwarf_formudata": (c_int, c_void_p, _Address),
    "dwarf_getsrcfiles": (c_int, c_void_p, c_void_p, c_void_p),
    "dwarf_filesrc": (c_char_p, c_void_p, c_size_t, c_void_p, c_void_p),
}
_INLINED_CALL, _NAMESPACE, _MODULE = 0x1D, 0x39, 0x1E
_NAME, _LINKAGE_NAME, _CALL_FILE, _CALL_LINE = 0x03, 0x6E, 0x58, 0x59

# The name of an inlined function, a file and a line.
Place = tuple[bytes | None, str | None, int | None]


@contextmanager
def open_process(pid: int, libraries: str) -> Iterator["ProcessReader"]:
    """Open a process for reading. `libraries` is the folder that holds libdw. Raise OSError if that fails."""
    dw = _load(libraries)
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
        self._dw, self._session, self._libraries = _load(libraries), session, libraries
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

        self._dw.dwfl_getthread_frames(self._session, thread, OnFrame(on_frame), None)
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
            symbol, address = Symbol(), c_uint64()
            first = self._dw.dwfl_module_getsymtab_first_global(module)
            for index in range(first, self._dw.dwfl_module_getsymtab(module)):
                name = self._dw.dwfl_module_getsym_info(module, index, byref(symbol), byref(address), None, None, None)
                name = (name or b"").partition(b"@")[0]
                if name in wanted and symbol.size:
                    found[name.decode()] = address.value
            return _NEXT

        self._dw.dwfl_getmodules(self._session, OnModule(on_module), None, 0)
        return found

    def _describe_frame(self, address: int, is_innermost: bool) -> dict[str, Any]:
        module = self._dw.dwfl_addrmodule(self._session, address)
        if not module:
            return {"function": None, "library": ""}
        offset, symbol = c_uint64(), Symbol()
        name = self._dw.dwfl_module_addrinfo(module, address, byref(offset), byref(symbol), None, None, None)
        # In a stripped file the nearest symbol is some other function.
        function = None
        if name and offset.value < symbol.size:
            function = self._demangle(name.partition(b"@")[0])
        library = (self._dw.dwfl_module_info(module, *[None] * 7) or b"").decode(errors="replace")
        frame = {"function": function, "library": library, "size": symbol.size if function else 0}
        # The interpreter has a great deal of debug information, and its lines matter only where it has stopped.
        if _INTERPRETER.search(library) and not is_innermost:
            return frame
        *inlined, (_, file, line) = _find_places(self._dw, module, address)
        calls = [
            {"function": self._demangle(name) if name else None, "library": "", "file": file, "line": line}
            for name, file, line in inlined
        ]
        return frame | {"file": file, "line": line, "inlined": calls}

    def _demangle(self, name: bytes) -> str:
        if name.startswith(b"_Z"):
            demangle = CDLL(f"{self._libraries}/libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = c_char_p
            name = demangle(name, None, None, None) or name
        return name.decode(errors="replace")


class Symbol(ctypes.Structure):
    """An entry of a symbol table."""

    _fields_ = (("name_and_kind", c_uint64), ("value", c_uint64), ("size", c_uint64))


@cache
def _load(libraries: str) -> CDLL:
    """Load libdw from a folder."""
    os.environ.pop("DEBUGINFOD_URLS", None)
    dw = CDLL(f"{libraries}/libdw.so.1")
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(dw, name)
        function.restype, function.argtypes = result, arguments
    return dw


def _find_places(dw: CDLL, module: int, address: int) -> list[Place]:
    """Return the place in each inlined function, innermost first, and last the place in the function around them."""
    row = dw.dwfl_module_getsrc(module, address)
    if not row:
        return [(None, None, None)]
    folder = dw.dwfl_line_comp_dir(row) or b""
    bias, files = c_uint64(), c_void_p()
    unit = dw.dwfl_module_addrdie(module, address, byref(bias))
    file, line, start = _read_row(dw, row)
    if unit and (statement := _find_statement(dw, unit, start)):
        file, line, _ = _read_row(dw, statement)
    places: list[Place] = []
    if unit and dw.dwarf_getsrcfiles(unit, byref(files), None) == 0:
        for call in reversed(list(_find_inlined_calls(dw, Entry.from_address(unit), address - bias.value))):
            name = _read_text(dw, call, _LINKAGE_NAME) or _read_text(dw, call, _NAME)
            places.append((name, _join_path(folder, file), line or None))
            file = dw.dwarf_filesrc(files, _read_number(dw, call, _CALL_FILE), None, None)
            line = _read_number(dw, call, _CALL_LINE)
    return [*places, (None, _join_path(folder, file), line or None)]


def _read_row(dw: CDLL, row: int) -> tuple[bytes | None, int, int]:
    """Return the file, the line and the address of a row of the line table."""
    address, line = c_uint64(), c_int()
    return dw.dwfl_lineinfo(row, byref(address), byref(line), None, None, None), line.value, address.value


def _find_statement(dw: CDLL, unit: int, address: int) -> int | None:
    """Return the last row at an address that begins a statement.

    Optimized code has several rows for one instruction. gdb shows this one, where libdw gives the last of all.
    """
    count, is_statement, is_end = c_size_t(), c_bool(), c_bool()
    dw.dwfl_getsrclines(unit, byref(count))
    after = bisect_right(range(count.value), address, key=lambda n: _read_row(dw, dw.dwfl_onesrcline(unit, n))[2])
    for index in reversed(range(after)):
        row: int = dw.dwfl_onesrcline(unit, index)
        flags = dw.dwfl_dwarf_line(row, byref(c_uint64()))
        dw.dwarf_linebeginstatement(flags, byref(is_statement))
        dw.dwarf_lineendsequence(flags, byref(is_end))
        if is_end or _read_row(dw, row)[2] != address:
            break
        if is_statement:
            return row
    return None


def _find_inlined_calls(dw: CDLL, parent: Array[c_void_p], address: int) -> Iterator[Array[c_void_p]]:
    """Yield the inlined calls that hold the address, outermost first.

    dwarf_getscopes would do this, but it does not look inside namespaces, where Rust and Clang put functions.
    """
    entry = Entry()
    missing = dw.dwarf_child(parent, entry)
    while not missing:
        tag = dw.dwarf_tag(entry)
        if tag in (_NAMESPACE, _MODULE):
            yield from _find_inlined_calls(dw, entry, address)
        elif dw.dwarf_haspc(entry, address) == 1:
            if tag == _INLINED_CALL:
                yield entry
            yield from _find_inlined_calls(dw, entry, address)
            return
        missing = dw.dwarf_siblingof(entry, entry)


def _read_text(dw: CDLL, entry: Array[c_void_p], attribute: int) -> bytes | None:
    value = Entry()
    text: bytes | None = dw.dwarf_formstring(dw.dwarf_attr_integrate(entry, attribute, value))
    return text


def _read_number(dw: CDLL, entry: Array[c_void_p], attribute: int) -> int:
    value, number = Entry(), c_uint64()
    dw.dwarf_formudata(dw.dwarf_attr_integrate(entry, attribute, value), byref(number))
    return number.value


def _join_path(folder: bytes, file: bytes | None) -> str | None:
    if not file:
        return None
    # A relative folder, as in Debian's packages, is already part of the file's path.
    path = os.path.join(folder, file) if os.path.isabs(folder) else file
    return os.path.normpath(path).decode(errors="replace")
