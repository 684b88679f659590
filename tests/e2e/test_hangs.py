"""Hangs, through the installed command and on both engines."""

import pytest

from tests.support.command import stretch

REPRO = """
import asyncio, sys, threading
print("started")
def lock():
    threading.Event().wait()
async def task():
    await asyncio.Event().wait()
lock() if sys.argv[1] == "lock" else asyncio.run(task())
"""


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_two_hangs_are_two_findings(anywhere):
    anywhere.write("r.py", REPRO)
    done = anywhere.run(f"""
        python: "3.12"
        files: r.py
        run: python r.py {{{{ mode }}}}
        timeout: {stretch(3)}
        repeat: 1
        axes: {{mode: [lock, task]}}
    """)
    lock, task = done.cells["mode=lock"], done.cells["mode=task"]
    assert lock["summary"].endswith("in a deadlock, waiting for a lock in Condition.wait under lock (r.py:5)")
    assert task["summary"].endswith("suspended at an await in Event.wait under task (r.py:7)")
    assert anywhere.log(lock) == anywhere.log(task) == "started\n"
    assert len(done.json["findings"]) == 2
