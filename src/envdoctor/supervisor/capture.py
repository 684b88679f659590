"""Output of any size in bounded memory."""

import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from .protocol import Reply

KEPT = 512 << 10
CHUNK = 64 << 10
_PROGRESS_INTERVAL = 0.5
_OVERLAP = 64 << 10
_PATTERN_SECONDS = 2


class Ends:
    """The first and last bytes of a stream."""

    def __init__(self, head: int, tail: int) -> None:
        self._head_size, self._tail_size = head, tail
        self._head, self._tail = bytearray(), bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._tail_size]

    def text(self) -> str:
        dropped = self._total - len(self._head) - len(self._tail)
        gap = f"\n[… {dropped:,} bytes left out …]\n".encode() if dropped and self._head else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class Search:
    """Looks for a pattern in a whole stream, a window of complete lines at a time."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern, re.MULTILINE)
        self._window = bytearray()
        self._found = False

    def add(self, data: bytes) -> None:
        if self._found:
            return
        self._window += data
        if len(self._window) > 2 * KEPT:
            end = self._window.rfind(b"\n", KEPT)
            end = end if end > 0 else len(self._window)
            self._look(self._window[:end])
            del self._window[: self._window.find(b"\n", end - _OVERLAP, end) + 1 or end - _OVERLAP]

    def found(self) -> bool:
        if not self._found:
            self._look(self._window)
        return self._found

    def _look(self, data: bytearray) -> None:
        signal.signal(signal.SIGALRM, _give_up)
        signal.setitimer(signal.ITIMER_REAL, _PATTERN_SECONDS)
        try:
            self._found = bool(self._pattern.search(data.decode(errors="replace").replace("\r\n", "\n")))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _give_up(*_: object) -> NoReturn:
    raise TimeoutError(f'the regular expression in "output" took over {_PATTERN_SECONDS} s; simplify it')


class Output:
    """The pipes of a step's stdout and stderr, and what came through them."""

    def __init__(self, pattern: str | None, progress: Callable[[str], None] | None) -> None:
        pipes = [os.pipe(), os.pipe()]
        self.readers, self.writers = [pipe[0] for pipe in pipes], [pipe[1] for pipe in pipes]
        self._log, self._stderr = Ends(KEPT, KEPT), Ends(0, 64 << 10)
        self._searches = {reader: Search(pattern) for reader in self.readers if pattern is not None}
        self._progress = progress
        self._next_progress = 0.0

    def read(self, reader: int) -> bool:
        data = os.read(reader, CHUNK)
        self._log.add(data)
        if reader == self.readers[1]:
            self._stderr.add(data)
        if self._searches:
            self._searches[reader].add(data)
        if self._progress and data.strip() and time.monotonic() > self._next_progress:
            self._progress(data.strip().splitlines()[-1].decode(errors="replace"))
            self._next_progress = time.monotonic() + _PROGRESS_INTERVAL
        return bool(data)

    def finish(self) -> Reply:
        for reader in self.readers:
            os.set_blocking(reader, False)
            with suppress(BlockingIOError):
                while self.read(reader):
                    pass
            os.close(reader)
        matched = any(search.found() for search in self._searches.values()) if self._searches else None
        return {"output": self._log.text(), "stderr": self._stderr.text(), "matched": matched}
