"""Collect a step's output of any size in a fixed amount of memory, the files that it writes, and pytest's record."""

import binascii
import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .protocol import Reply, Step

MAX_FILES = 2000
# A Python that is too old runs without the plugin. Code that has no file does not count in a coverage report.
_LOADER = '__import__("sys").version_info > (3, 5) and eval(compile({!a}, "<plugin>", "exec"))  # pragma: no cover\n'
_PLUGIN_FILES = {
    "envdoctor_pytest-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: envdoctor-pytest\nVersion: 1\n",
    "envdoctor_pytest-1.dist-info/entry_points.txt": "[pytest11]\nenvdoctor = _envdoctor_pytest\n",
    "events": "",
}
KEPT_BYTES = 512 << 10
CHUNK_BYTES = 64 << 10
_PROGRESS_INTERVAL = 0.5
_OVERLAP = 64 << 10
_PATTERN_SECONDS = 2
# Colours and cursor movements, titles and links, and the choice of a character set, which `tput sgr0` prints.
_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|\x0f"


class OutputFiles:
    """Create it before the step runs, and call `read` afterwards."""

    def __init__(self, step: Step, scratch: str, folder: str) -> None:
        self._step = step
        self._folder = os.path.realpath(folder)
        self._plugin = os.path.join(scratch, "pytest")
        # A file that the step did not write may be left from some other run.
        self._before = {}
        for globs, _ in step.get("collect", {}).values():
            self._before.update(self._find(globs))

    def add_plugin(self, env: dict[str, str]) -> dict[str, str]:
        """Return the step's variables. With `record_pytest`, they let pytest find the plugin."""
        if not self._step.get("record_pytest"):
            return env
        with open(os.path.join(os.path.dirname(__file__), "pytest_plugin.py")) as source:
            files = _PLUGIN_FILES | {"_envdoctor_pytest.py": _LOADER.format(source.read())}
        for name, text in files.items():
            path = os.path.join(self._plugin, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w") as file:
                file.write(text)
        os.chmod(os.path.join(self._plugin, "events"), 0o666)  # the repro may run as another user
        return env | {"PYTHONPATH": os.pathsep.join(filter(None, [env.get("PYTHONPATH"), self._plugin]))}

    def read(self) -> Reply:
        """Return the `files` of a StepResult. A file that is over the limit has no content."""
        groups = {}
        for group, (globs, max_bytes) in self._step.get("collect", {}).items():
            names = [name for name, stamp in self._find(globs).items() if self._before.get(name) != stamp]
            groups[group] = _read_files(self._folder, names, max_bytes)
        if self._step.get("record_pytest"):
            groups["pytest"] = _read_files(self._plugin, ["events"], self._step["record_pytest"])
        return {"files": groups} if groups else {}

    def _find(self, globs: list[str]) -> dict[str, tuple[int, int]]:
        """Return the time and size of each regular file in the folder that matches, by relative path."""
        import glob

        found = {}
        for pattern in globs:
            for name in sorted(glob.iglob(pattern, root_dir=self._folder, recursive=True)):
                path = os.path.realpath(os.path.join(self._folder, name))
                if path.startswith(self._folder + os.sep) and os.path.isfile(path):
                    status = os.stat(path)
                    found[os.path.normpath(name)] = (status.st_mtime_ns, status.st_size)
        return found


def _read_files(folder: str, names: list[str], room: int) -> list[dict[str, Any]]:
    files = []
    for index, name in enumerate(names[: MAX_FILES + 1]):
        content = None
        with suppress(OSError):
            path = os.path.join(folder, name)
            if index < MAX_FILES and os.path.getsize(path) <= room:
                with open(path, "rb") as file:
                    data = file.read(room)
                room -= len(data)
                content = binascii.b2a_base64(data, newline=False).decode()
        files.append({"name": os.fsencode(name).decode(errors="replace"), "content": content})
    return files


class HeadAndTail:
    """Keeps the first and the last bytes of a stream."""

    def __init__(self, head: int, tail: int) -> None:
        self._head_size, self._tail_size = head, tail
        self._head, self._tail = bytearray(), bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        """Add the next bytes of the stream."""
        self._total += len(data)
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._tail_size]

    def text(self) -> str:
        """Return what was kept, with a note of how much was left out."""
        dropped = self._total - len(self._head) - len(self._tail)
        gap = f"\n[… {dropped:,} bytes left out …]\n".encode() if dropped and self._head else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class StreamSearch:
    """Searches a whole stream for a pattern, one window of complete lines at a time."""

    def __init__(self, pattern: str) -> None:
        import warnings

        with warnings.catch_warnings(action="ignore"):  # re warns about a [ inside a set
            self._pattern = re.compile(pattern, re.MULTILINE)
        self._window = bytearray()
        self._found = False

    def add(self, data: bytes) -> None:
        """Add the next bytes of the stream, and search the window once it is full."""
        if self._found:
            return
        self._window += data
        if len(self._window) <= 2 * KEPT_BYTES:
            return
        end = self._window.rfind(b"\n", KEPT_BYTES)
        if end < 0:
            end = len(self._window)
        self._search(self._window[:end])
        # Keep the last lines for the next window, since a match may span both.
        keep_from = end - _OVERLAP
        newline = self._window.find(b"\n", keep_from, end)
        if newline >= 0:
            keep_from = newline + 1
        del self._window[:keep_from]

    def found(self) -> bool:
        """Return whether the pattern matched. Call it when the stream has ended."""
        if not self._found:
            self._search(self._window)
        return self._found

    def found_so_far(self) -> bool:
        """Return whether the pattern would match if the stream ended here."""
        earlier, found = self._found, self.found()
        self._found = earlier  # the last line may go on
        return found

    def _search(self, data: bytearray) -> None:
        signal.signal(signal.SIGALRM, _raise_timeout)
        signal.setitimer(signal.ITIMER_REAL, _PATTERN_SECONDS)
        try:
            text = data.decode(errors="replace").replace("\r\n", "\n")
            self._found = bool(self._pattern.search(text))
            if not self._found and ("\x1b" in text or "\r" in text):
                self._found = bool(self._pattern.search(re.sub(_ESCAPES, "", text).replace("\r", "\n")))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _raise_timeout(*_: object) -> NoReturn:
    raise TimeoutError(f'the regular expression in "output" took over {_PATTERN_SECONDS} s; simplify it')


class OutputCapture:
    """Holds the pipes for a step's stdout and stderr, and collects what comes through them."""

    def __init__(self, pattern: str | None, progress: Callable[[str], None] | None) -> None:
        stdout_reader, stdout_writer = os.pipe()
        stderr_reader, stderr_writer = os.pipe()
        self.readers = [stdout_reader, stderr_reader]
        self.open_readers = set(self.readers)
        self.writers = [stdout_writer, stderr_writer]
        self._log, self._stderr = HeadAndTail(KEPT_BYTES, KEPT_BYTES), HeadAndTail(0, 64 << 10)
        self._searches = {reader: StreamSearch(pattern) for reader in self.readers if pattern is not None}
        self._progress = progress
        self._next_progress = 0.0

    def read(self, reader: int) -> bool:
        """Read one chunk from a pipe. Return False at the end of the stream."""
        data = os.read(reader, CHUNK_BYTES)
        self._log.add(data)
        if reader == self.readers[1]:
            self._stderr.add(data)
        if self._searches:
            self._searches[reader].add(data)
        if self._progress and data.strip() and time.monotonic() > self._next_progress:
            self._progress(data.strip().splitlines()[-1].decode(errors="replace"))
            self._next_progress = time.monotonic() + _PROGRESS_INTERVAL
        if not data:
            self.open_readers.discard(reader)
        return bool(data)

    def lacks_match(self) -> bool:
        """Return whether there is a pattern, and nothing has matched it yet."""
        return bool(self._searches) and not any(search.found_so_far() for search in self._searches.values())

    def finish(self) -> Reply:
        """Read what is left, close the pipes, and return the output fields of the reply."""
        for reader in self.readers:
            os.set_blocking(reader, False)
            with suppress(BlockingIOError):
                while self.read(reader):
                    pass
            os.close(reader)
        matched = None
        if self._searches:
            matched = any(search.found() for search in self._searches.values())
        return {"output": self._log.text(), "stderr": self._stderr.text(), "matched": matched}
