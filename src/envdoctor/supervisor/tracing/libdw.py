"""Load elfutils' libdw, and declare the functions that are used."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_ssize_t, c_uint64, c_void_p
from functools import cache
from typing import Any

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


class Symbol(ctypes.Structure):
    """An entry of a symbol table."""

    _fields_ = (("name_and_kind", c_uint64), ("value", c_uint64), ("size", c_uint64))


@cache
def load(libraries: str) -> ctypes.CDLL:
    """Load libdw from a folder."""
    os.environ.pop("DEBUGINFOD_URLS", None)
    dw = ctypes.CDLL(f"{libraries}/libdw.so.1")
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(dw, name)
        function.restype, function.argtypes = result, arguments
    return dw
