"""Collect the files that a step writes, and pytest's record of its tests."""

import binascii
import os
from contextlib import suppress
from typing import Any

from .protocol import Reply, Step

MAX_FILES = 2000
# A Python that is too old runs without the plugin. Code that has no file does not count in a coverage report.
_LOADER = '__import__("sys").version_info > (3, 5) and eval(compile({!a}, "<plugin>", "exec"))  # pragma: no cover\n'
_PLUGIN_FILES = {
    "envdoctor_pytest-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: envdoctor-pytest\nVersion: 1\n",
    "envdoctor_pytest-1.dist-info/entry_points.txt": "[pytest11]\nenvdoctor = _envdoctor_pytest\n",
    "events": "",
}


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
