"""A library that publishes nightly builds to an index on loopback."""

import uuid

from tests.support.index import Index

_CRASH = "import os\ndef work(mode):\n    if mode == 'fast':\n        os.abort()"
_HEALTHY = "def work(mode):\n    pass"


class Upstream:
    """A library with nightly builds. It has a new name in each test, so no cache knows it."""

    def __init__(self):
        self.name = f"lib{uuid.uuid4().hex[:8]}"
        self.indexes = [Index()]

    def build(self, number, *, broken=False):
        self.indexes[-1].publish(self.name, f"2.0.dev{number}", _CRASH if broken else _HEALTHY)

    def later(self, status=None):
        """Serve the same index at a new address, so that nothing about it is cached, and return its variables."""
        old, new = self.indexes[-1], Index()
        new.projects, new.files, new.status = old.projects, old.files, status
        self.indexes.append(new)
        return self.env

    @property
    def env(self):
        return {"PIP_INDEX_URL": self.indexes[-1].url, "UV_HTTP_RETRIES": "0"}

    def matrix(self, last=1):
        return f"""\
python: 3.11
axes:
  lib: {{pip: {self.name}, discover: {{last: {last}, prereleases: true}}}}
  mode: [safe, fast]
run: python -c "import {self.name} as lib; lib.work('{{{{ mode }}}}')"
repeat: 1
"""
