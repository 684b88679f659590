"""Read the file, the line and the inlined functions at an address from DWARF debug information."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from ctypes import CDLL, Array, byref, c_bool, c_int, c_size_t, c_uint64, c_void_p

from .libdw import Entry

_INLINED_CALL, _NAMESPACE, _MODULE = 0x1D, 0x39, 0x1E
_NAME, _LINKAGE_NAME, _CALL_FILE, _CALL_LINE = 0x03, 0x6E, 0x58, 0x59

# The name of an inlined function, a file and a line.
Place = tuple[bytes | None, str | None, int | None]


def find_places(dw: CDLL, module: int, address: int) -> list[Place]:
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
