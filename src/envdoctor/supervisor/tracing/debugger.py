"""Stop threads and call functions in them, as a debugger does. Use it only on processes that are about to be killed."""

import ctypes
import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from .. import libc, process_tree
from .tracer import CRASH_SIGNALS

_CONTINUE, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _INTERRUPT = 7, 0x4204, 0x4205, 0x4206, 0x4207
_FOLLOW_THREADS = 0x8
_GENERAL, _FLOATING_POINT = 1, 2
# Nothing is mapped here, so a thread that gets here stops with SIGSEGV.
_NOWHERE = 0x10
# Below the stack pointer, a function may keep data that a call must not overwrite.
_STACK_GAP = 512
_WAIT_SECONDS = 1.0


class _Processor(NamedTuple):
    """The positions of registers in the kernel's list of them, and the breakpoint instruction."""

    counter: int
    stack: int
    result: int
    arguments: tuple[int, ...]
    # None if the return address is on the stack.
    link: int | None
    # Where -1 keeps the kernel from restarting an interrupted system call.
    system_call: int | None
    breakpoint: bytes


_PROCESSORS = {
    "x86_64": _Processor(16, 19, 10, (14, 13, 12, 11), None, 15, b"\xcc"),
    "aarch64": _Processor(32, 31, 0, (0, 1, 2, 3), 30, None, b"\x00\x00\x20\xd4"),
}


class Debugger:
    """Controls the descendants of this process. A method raises OSError if a thread does not do as it is told."""

    def __init__(self, wait_for_event: Callable[[], object]) -> None:
        self.stopped: set[int] = set()
        self._held: set[int] = set()
        self._wait_for_event = wait_for_event

    def stop(self, threads: Iterable[int]) -> None:
        """Stop the threads. One that cannot be traced, or that waits inside the kernel, is left out of `stopped`."""
        asked = set()
        for thread in set(threads) - self.stopped:
            with suppress(OSError):  # it is usually traced already
                libc.call("ptrace", _SEIZE, thread, 0, _FOLLOW_THREADS)
            with suppress(OSError):
                libc.call("ptrace", _INTERRUPT, thread, 0, 0)
                asked.add(thread)
        self._held = asked
        self.wait_until(lambda: self._held <= self.stopped)
        self._held = set()

    def resume(self, threads: Iterable[int], number: int = 0) -> None:
        """Let stopped threads continue, with a signal if one is given."""
        for thread in self.stopped.intersection(threads):
            self.stopped.remove(thread)
            with suppress(ProcessLookupError):
                libc.call("ptrace", _CONTINUE, thread, 0, number)

    def wait_until(self, is_done: Callable[[], object], seconds: float = _WAIT_SECONDS) -> bool:
        """Handle events until `is_done`, and return whether that happened in time. A fault stops its thread."""
        deadline = time.monotonic() + seconds
        while not is_done():
            if time.monotonic() > deadline:
                return False
            thread, status = os.waitpid(-1, os.WNOHANG | process_tree.ALL_CHILDREN)
            if not thread:
                self._wait_for_event()
            elif os.WIFSTOPPED(status):
                self.stopped.add(thread)
                number = 0 if status >> 16 else os.WSTOPSIG(status)
                if thread not in self._held and number not in CRASH_SIGNALS:
                    self.resume([thread], number if number == signal.SIGQUIT else 0)
            else:
                self.stopped.discard(thread)
                self._held.discard(thread)
        return True

    def call(self, thread: int, function: int, *arguments: int | bytes) -> int:
        """Call a function in a stopped thread, put its registers back, and return the result."""
        saved = {kind: _read_registers(thread, kind) for kind in (_GENERAL, _FLOATING_POINT)}
        self.start_call(thread, function, *arguments)
        try:
            return self.finish_call(thread)
        finally:
            self.stop([thread])
            for kind, registers in saved.items():
                _write_registers(thread, kind, registers)

    def start_call(self, thread: int, function: int, *arguments: int | bytes) -> None:
        """Make a stopped thread call a function. Bytes are passed as a pointer to a copy."""
        processor = _get_processor()
        registers = _read_registers(thread, _GENERAL)
        top = (registers[processor.stack] - _STACK_GAP) & -16
        for position, argument in zip(processor.arguments, arguments, strict=False):
            if isinstance(argument, bytes):
                top = (top - len(argument)) & -16
                _swap_memory(thread, top, argument)
            registers[position] = top if isinstance(argument, bytes) else argument
        if processor.link is None:
            top -= 8
            _swap_memory(thread, top, _NOWHERE.to_bytes(8, "little"))
        else:
            registers[processor.link] = _NOWHERE
        if processor.system_call is not None:
            registers[processor.system_call] = -1
        registers[processor.counter], registers[processor.stack] = function, top
        _write_registers(thread, _GENERAL, registers)
        self.resume([thread])

    def finish_call(self, thread: int, seconds: float = _WAIT_SECONDS) -> int:
        """Wait for a call to return, and return its result. Raise TimeoutError if it is still running."""
        if not self.wait_until(lambda: thread in self.stopped, seconds):
            raise TimeoutError("the call did not return")
        processor, registers = _get_processor(), _read_registers(thread, _GENERAL)
        if registers[processor.counter] != _NOWHERE:
            raise OSError("the call crashed")
        return registers[processor.result]

    def start_thread(self, thread: int, pthread_create: int) -> int:
        """Have a stopped thread start another, and return the new one, which is stopped and ready for calls."""
        earlier = set(self.stopped)
        failed = self.call(thread, pthread_create, bytes(8), 0, _NOWHERE, 0)
        if failed or not self.wait_until(lambda: self.stopped - earlier):
            raise OSError("no thread was started")
        return (self.stopped - earlier).pop()

    def count_returns(self, thread: int, return_addresses: list[int], seconds: float) -> int:
        """Run a stopped thread for a while, and return how many of the calls on its stack returned."""
        processor = _get_processor()
        originals: dict[int, bytes] = {}
        returned = 0
        deadline = time.monotonic() + seconds
        try:
            for address in set(return_addresses):
                originals[address] = _swap_memory(thread, address, processor.breakpoint)
            while True:
                self.resume([thread])
                if not self.wait_until(lambda: thread in self.stopped, deadline - time.monotonic()):
                    return returned
                registers = _read_registers(thread, _GENERAL)
                if processor.link is None:
                    registers[processor.counter] -= len(processor.breakpoint)  # x86 stops after the instruction
                address = registers[processor.counter]
                if address not in originals:
                    return returned
                _swap_memory(thread, address, originals.pop(address))
                _write_registers(thread, _GENERAL, registers)
                returned = max(returned, return_addresses.index(address) + 1)
        finally:
            self.stop([thread])
            for address, original in originals.items():
                _swap_memory(thread, address, original)


def _get_processor() -> _Processor:
    machine = os.uname().machine
    if machine not in _PROCESSORS:
        raise OSError(f"the registers of {machine} are not known")
    return _PROCESSORS[machine]


def _read_registers(thread: int, kind: int) -> list[int]:
    words = (ctypes.c_int64 * 128)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    libc.call("ptrace", _GET_REGISTERS, thread, kind, ctypes.addressof(vector))
    if kind == _GENERAL and vector[1] // 8 <= _get_processor().stack:
        raise OSError("it is a 32-bit program")
    return list(words)[: vector[1] // 8]


def _write_registers(thread: int, kind: int, registers: list[int]) -> None:
    words = (ctypes.c_int64 * len(registers))(*registers)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    libc.call("ptrace", _SET_REGISTERS, thread, kind, ctypes.addressof(vector))


def _swap_memory(thread: int, address: int, data: bytes) -> bytes:
    """Write to a thread's memory, even to its code, and return what was there."""
    with open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
        original = os.pread(memory.fileno(), len(data), address)
        os.pwrite(memory.fileno(), data, address)
    return original
