"""Give each log a link that a browser shows as UTF-8, even if the web server names no encoding."""

import codecs
from pathlib import Path

from envdoctor.report.views.logs import read_log
from envdoctor.util.fs import atomic_write


class LogLinks:
    """Copies each log that is not plain ASCII into `data_folder`, behind a byte order mark."""

    def __init__(self, folder: Path, data_folder: str) -> None:
        self._folder = folder
        self._data_folder = data_folder
        self.links: dict[str, str] = {}

    def link(self, log: str | None) -> str | None:
        """Return the path to link to, relative to the matrix's folder."""
        if log is None:
            return None
        if log not in self.links:
            self.links[log] = self._copy_if_needed(log)
        return self.links[log]

    def _copy_if_needed(self, log: str) -> str:
        copy = f"{self._data_folder}/{Path(log).name}"
        if not (self._folder / copy).is_file():
            data = read_log(self._folder, log)
            if data is None or data.isascii():
                return log
            atomic_write(self._folder / copy, codecs.BOM_UTF8 + data)
        return copy
