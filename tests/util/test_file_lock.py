import fcntl
import logging
import threading
from contextlib import ExitStack

import pytest

from envdoctor.util import fs as locks
from tests.support.command import stretch


@pytest.mark.parametrize("holder", ["another process", "this process"])
def test_a_long_wait_is_reported_only_for_another_process(tmp_path, monkeypatch, caplog, holder):
    monkeypatch.setattr(locks, "_QUIET_SECONDS", 0.01)
    caplog.set_level(logging.INFO, "envdoctor")
    file = tmp_path / "lock"
    with ExitStack() as held:
        if holder == "this process":
            held.enter_context(locks.file_lock(file))
        else:
            fcntl.flock(held.enter_context(file.open("a")), fcntl.LOCK_EX)
        threading.Timer(stretch(0.5), held.close).start()
        with locks.file_lock(file):
            assert (f"which has locked {file}" in caplog.text) == (holder == "another process")
