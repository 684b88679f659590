"""A pytest plugin that records each test as it starts and ends, so that a crash loses nothing.

It is copied into the attempt and runs in the repro's own Python, so it keeps to the syntax of Python 3.5.
Unless it is told to run only some tests, it must not change the run: it prints nothing, raises nothing, and
removes its folder from the search path.
"""

import os
import re
import sys
from contextlib import suppress
from json import dumps, loads
from os import getpid, write
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_MAX_MESSAGE = 2000
_GROUP = "+ Exception Group Traceback"
# A diagnosis may name the only tests to run. A name that is no test's stands for the first few that start with it.
_ONLY = loads(os.environ.pop("ENVDOCTOR_ONLY_TESTS", "[]"))
_FEW = 3


def pytest_addoption() -> None:
    """Take this folder out of PYTHONPATH as the plugin loads, so that the tests and their children never see it."""
    rest = [entry for entry in os.environ.get("PYTHONPATH", _FOLDER).split(os.pathsep) if entry != _FOLDER]
    if rest:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
    else:
        os.environ.pop("PYTHONPATH", None)


def pytest_load_initial_conftests(early_config: Any) -> None:
    """Leave sys.path, which pytest has finished searching for plugins, and the list of plugins in the header."""
    with suppress(ValueError):
        sys.path.remove(_FOLDER)
    if _ONLY:
        early_config.known_args_namespace.cov_fail_under = 0
    with suppress(AttributeError):
        listed = early_config.pluginmanager._plugin_distinfo
        listed[:] = [entry for entry in listed if entry[0] is not sys.modules.get("_envdoctor_pytest")]


def pytest_configure(config: Any) -> None:
    """Start recording, except in a worker of pytest-xdist, whose reports reach the main process."""
    if not hasattr(config, "workerinput"):
        with suppress(OSError):
            config.pluginmanager.register(_Recorder())
    if _ONLY:
        config.pluginmanager.register(_Selector())
        # A worker of pytest-xdist would not have this plugin.
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


class _Selector:
    """Leaves out the tests that are not named, and does not even import their files."""

    def pytest_collectstart(self, collector: Any) -> None:
        name = collector.nodeid
        is_file = name.endswith(".py") and not name.endswith("__init__.py")
        if is_file and not any(each.startswith(name) or name.startswith(each) for each in _ONLY):
            collector.collect = list

    def pytest_collection_modifyitems(self, items: Any) -> None:
        chosen = set()
        for name in _ONLY:
            exact = [item for item in items if item.nodeid.split() == name.split()]
            chosen.update(exact or [item for item in items if item.nodeid.startswith(name.partition("[")[0])][:_FEW])
        items[:] = [item for item in items if item in chosen]


class _Recorder:
    """Appends a line of JSON for each event: its kind, the test's name, and a message."""

    def __init__(self) -> None:
        self._pid = getpid()
        self._descriptor = os.open(os.path.join(_FOLDER, "events"), os.O_WRONLY | os.O_APPEND)
        self._record("begin", "")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record("start", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
            self._record(report.outcome, report.nodeid, report)
        if report.when == "teardown":
            self._record("end", report.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._record(report.outcome, report.nodeid, report)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        stopped = int(exitstatus) in (2, 3, 4) or getattr(session, "shouldfail", False)
        self._record("stopped" if stopped else "finished", "")

    def _record(self, kind: str, name: str, report: Any = None) -> None:
        with suppress(Exception):
            if getpid() == self._pid:  # and not a child that a test forked
                message = _read_message(report.longrepr) if kind == "failed" else ""
                write(self._descriptor, (dumps([kind, name, message]) + "\n").encode())


def _read_message(failure: Any) -> str:
    crash = getattr(failure, "reprcrash", None)
    last = re.split(r"\n(?:During handling of the above|The above exception was)", str(failure))[-1]
    if _GROUP in last and "\nE  " not in last:
        # The exceptions in a group are only in its traceback. Its frames are left out.
        return re.sub(r"\n *\|  .*", "", last[last.index(_GROUP) :])[:_MAX_MESSAGE]
    return str(crash.message)[:_MAX_MESSAGE] if crash else str(failure)[-_MAX_MESSAGE:]
