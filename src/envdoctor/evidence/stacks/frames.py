"""Give native stack frames names that stay the same across compilers, versions and machines.

Every pattern here is valid in Python and in JavaScript, because the report's page reads pasted stacks with them.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from envdoctor.evidence.model import Frame

MAX_NAME_LENGTH = 4000
REWRITE_ROUNDS = 40

# In order, each (pattern, literal replacement) is applied everywhere until nothing changes or the rounds run out.
NAME_REWRITES = (
    (r"\s+", " "),
    (r" ?\[(?:clone |abi:)[^\[\]]*\]", ""),
    (r"^ | $|@.*| ?\+ ?0x[0-9a-fA-F]+$|::h[0-9a-f]{16}$", ""),
    (r"\(anonymous namespace\)::|(?<=std::)__(?:cxx11|1|ndk1)::", ""),
    # Hidden from the rule that removes arguments, and put back after it.
    (r"operator\(\)", "operator{}"),
    (r"(?<!\.)\([^()]*\)(?: const\b| volatile\b| &&?)*", ""),
    (r"(?<!\.)\(.*", ""),
    (r"operator\{\}", "operator()"),
    (r"\{lambda#\d+\}|<lambda>|'lambda\d*'|\$_\d+", "{lambda}"),
    (r"(?<=.)(?<!operator)(?<!operator<) ?<[^<>]*>", ""),
    # Rust's `<Type as Trait>::method`.
    (r"^<|(?: as [\w:]+)?>(?=::)", ""),
    # A return type, or "non-virtual thunk to".
    (r"^(?:(?![^ ]*\boperator\b)[^ ]+ +(?=[^ ]))+", ""),
    (r"\.(?:cold|isra|constprop|part|lto_priv|llvm|localalias|__uniq|_omp_fn|\d+)(?:\.\d+)*(?=\.| ?$)| $", ""),
)

# Frames that many unrelated crashes share. Each is searched for in a name from `normalize_function_name`.
RUNTIME_FUNCTIONS = (
    r"^_*(?:GI_+)?(?:abort|raise|gsignal|kill|tgkill|syscall|exit|start|clone3?|restore_rt|sigtramp)$",
    r"^_*(?:GI_|libc_|pthread_|assert_|stack_chk_|fortify_|chk_fail|run_exit_handlers|dl_|IO_|kernel_)",
    r"^(?:start_thread|thread_start|call_init|malloc_printerr|malloc_consolidate|unlink_chunk|munmap_chunk)$",
    r"^(?:_int_)?(?:malloc|calloc|realloc|c?free)(?:_[a-z_]*chunk)?$|^operator (?:new|delete)\b",
    r"^(?:mem(?:cpy|move|set|cmp|chr)|str(?:n?len|n?cpy|n?cmp|n?cat|r?chr|dup)|v?(?:f|s|sn)?printf|f?puts)$",
    r"^__(?:mem|str|wcs|v?f?printf)",
    r"^(?:__cxa_|__cxxabiv1::|__gxx_personality|__gnu_cxx::|_Unwind_|std::|__clang_call_terminate)",
    r"^_*(?:asan|lsan|msan|tsan|ubsan|sanitizer|interceptor|interception)(?:_|::)",
    r"^(?:core::|alloc::|__rustc::|panic_abort::|_*rust_|runtime\.)",
    r"^_R(?:I|N[a-zA-Z]|[MXY](?:s[A-Za-z0-9]?_)?)*Cs[A-Za-z0-9]+_(?:3std|4core|5alloc|7___rustc|11panic_abort)",
    r"^(?:_?Py_|_Py[A-Z]|pymain_|pyrun_|faulthandler_|fatal_error|ffi_|_ctypes_|__Pyx_|_TAIL_CALL_)",
    r"^Py(?:Eval|Object|Run|Err|Import|Number|Sequence|Mapping|Iter|Type|C?Function|Method|Module|Vectorcall|Mem|Gen"
    r"|Dict|List|Tuple|Set|Long|Float|Unicode|Bytes|Frame|Thread|ThreadState|GILState|Arg|CFuncPtr)_",
    r"^(?:cfunction_|method_vectorcall|slot_(?:tp|nb|sq|mp)_|builtin_(?:exec|eval|__)|run_eval_code_obj)",
    r"^(?:call_function|fast_function|function_call|function_code_fastcall|do_call(?:_core)?|ext_do_call|run_mod)$",
    r"^(?:method_call|type_call|object_vacall|none_dealloc|subtype_dealloc|binary_op1?|t_bootstrap|thread_run)$",
)

# Each is searched for in a library's file name.
RUNTIME_LIBRARIES = (
    r"^lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+(?:abi)?|unwind|ffi|[almt]san|ubsan)(?:[-.][\w.]*)?\.so\b",
    r"^(?:ld-|libc\.musl|libclang_rt\.|linux-vdso|linux-gate|\[vdso)",
    r"^(?:lib)?python[\d.]*[dmtu]*(?:\.so[\d.]*)?$",
    r"^_ctypes\.",
)

# These are not compiled in advance, because most runs see no crash.
_RUNTIME_FUNCTION = "|".join(RUNTIME_FUNCTIONS)
_RUNTIME_LIBRARY = "|".join(RUNTIME_LIBRARIES)


@lru_cache(maxsize=4096)
def normalize_function_name(raw: str) -> str:
    """Remove the return type, arguments, template arguments and optimiser's suffixes from a demangled name."""
    name = raw[:MAX_NAME_LENGTH]
    for pattern, replacement in NAME_REWRITES:
        for _ in range(REWRITE_ROUNDS):
            before = name
            name = re.sub(pattern, replacement, name)
            if name == before:
                break
    return name


def is_runtime(name: str, library: str = "") -> bool:
    """Return whether a frame belongs to the C or C++ runtime, a sanitizer or the interpreter.

    Such frames do not help to tell one bug from another.
    """
    return bool(re.search(_RUNTIME_FUNCTION, name) or re.search(_RUNTIME_LIBRARY, get_file_name(library)))


def get_file_name(path: str) -> str:
    """Return the last part of a path, without the " (deleted)" that Linux may add."""
    return path.removesuffix(" (deleted)").rpartition("/")[2]


def find_program_frames(frames: Iterable[Frame]) -> list[tuple[str, Frame]]:
    """Return the frames that do not belong to the runtime, each after its label: its function, or its [library]."""
    found = []
    for frame in frames:
        label = normalize_function_name(frame.function or "") or (frame.library and f"[{get_file_name(frame.library)}]")
        if label and not is_runtime(label, frame.library):
            found.append((label, frame))
    return found
