"""Compile a matrix's regular expressions for the page.

JavaScript's dialect differs from Python's, and a running RegExp cannot be stopped. So the page gets small programs,
which browser/regex.js steps through against a deadline. Each "take" is one character or one anchor, as a RegExp.
"""

import re
import warnings
from importlib import import_module
from typing import Any

Program = list[list[Any]]

_MAX_STEPS = 2000
_WORD = r"[\p{L}\p{N}_]"
_EDGE = f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
_CATEGORIES = {"DIGIT": r"\p{Nd}", "SPACE": r"\s", "WORD": _WORD}
_ANCHORS = {
    "AT_BEGINNING": r"(?<![^\n])",
    "AT_END": r"(?![^\n])",
    "AT_BEGINNING_STRING": "^",
    "AT_END_STRING": "$",
    "AT_BOUNDARY": _EDGE,
    "AT_NON_BOUNDARY": f"(?!{_EDGE})",
}


class _Unsupported(Exception):
    pass


def compile_pattern(pattern: str) -> Program | None:
    """Return the pattern's program, or None if it uses back-references, atomic groups or `regex` extensions."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # `re` only warns of [[:digit:]], which `regex` reads another way
            tree = import_module("re._parser").parse(pattern)
        program: Program = []
        if tree.state.groups > 1:
            _emit(program, tree, tree.state.flags)
        else:
            _emit_group(program, tree, tree.state.flags)
    except (_Unsupported, re.error, Warning, RecursionError, OverflowError, ValueError):
        return None
    return program


def _emit_group(program: Program, tree: Any, flags: int) -> None:
    program.append(["open"])
    _emit(program, tree, flags)
    program.append(["close"])


def _emit(program: Program, tree: Any, flags: int) -> None:
    for operation, argument in tree:
        if len(program) > _MAX_STEPS or flags & re.ASCII:
            raise _Unsupported
        match operation.name:
            case "SUBPATTERN":
                group, added, removed, inner = argument
                (_emit_group if group == 1 else _emit)(program, inner, (flags | added) & ~removed)
            case "BRANCH":
                _emit_branches(program, argument[1], flags)
            case "MAX_REPEAT" | "MIN_REPEAT":
                _emit_repeat(program, argument, flags, greedy=operation.name == "MAX_REPEAT")
            case "ASSERT" | "ASSERT_NOT":
                program.append(_look(argument, flags, wanted=operation.name == "ASSERT"))
            case name:
                program.append(["take", _atom(name, argument, flags), "iuy" if flags & re.IGNORECASE else "uy"])


def _emit_branches(program: Program, branches: list[Any], flags: int) -> None:
    exits: Program = []
    for branch in branches[:-1]:
        fork: list[Any] = ["fork", len(program) + 1]
        program.append(fork)
        _emit(program, branch, flags)
        exits.append(["jump"])
        program.append(exits[-1])
        fork.append(len(program))
    _emit(program, branches[-1], flags)
    for jump in exits:
        jump.append(len(program))


def _emit_repeat(program: Program, repeat: tuple[int, int, Any], flags: int, *, greedy: bool) -> None:
    least, most, body = repeat
    endless = str(most) == "MAXREPEAT"
    if (least if endless else most) > _MAX_STEPS or (most > 1 and body.getwidth()[0] == 0):
        raise _Unsupported
    for _ in range(least):
        _emit(program, body, flags)
    forks = []
    for _ in range(1 if endless else most - least):
        forks.append(len(program))
        program.append([])
        _emit(program, body, flags)
    if endless:
        program.append(["jump", forks[0]])
    for fork in forks:
        program[fork] = ["fork", fork + 1, len(program)] if greedy else ["fork", len(program), fork + 1]


def _look(look: tuple[int, Any], flags: int, *, wanted: bool) -> list[Any]:
    direction, body = look
    inner: Program = []
    _emit(inner, body, flags)
    shortest, longest = body.getwidth()
    if (direction < 0 and shortest != longest) or len(inner) > 100 or any(s[0] in ("open", "look") for s in inner):
        raise _Unsupported
    return ["look", inner, shortest if direction < 0 else 0, wanted]


def _atom(name: str, argument: Any, flags: int) -> str:
    match name:
        case "LITERAL":
            return chr(argument) if argument < 128 and chr(argument).isalnum() else f"\\u{{{argument:x}}}"
        case "NOT_LITERAL":
            return f"[^{_atom('LITERAL', argument, flags)}]"
        case "RANGE":
            return f"[{_atom('LITERAL', argument[0], flags)}-{_atom('LITERAL', argument[1], flags)}]"
        case "ANY":
            return "[^]" if flags & re.DOTALL else r"[^\n]"
        case "AT":
            return _ANCHORS[argument.name]
        case "CATEGORY":
            category = _CATEGORIES[argument.name.rpartition("_")[2]]
            return f"(?!{category})[^]" if "_NOT_" in argument.name else category
        case "IN":
            members = "|".join(_atom(kind.name, member, flags) for kind, member in argument if kind.name != "NEGATE")
            return f"(?!{members})[^]" if argument[0][0].name == "NEGATE" else members
    raise _Unsupported
