"""Time that a repro waits for a CPU does not count towards its timeout, in any of its threads or processes."""

import os
import subprocess

import pytest

from tests.evidence.programs import run_script
from tests.support.command import stretch

pytestmark = pytest.mark.integration

WORK = "import time\nwhile time.thread_time() < {}: pass"
THREAD = f"import threading\nthreading.Thread(target=exec, args=[{WORK.format(0.5)!r}, {{}}]).start()"


@pytest.mark.parametrize(
    ("script", "trace"),
    [
        ("python -S thread.py", True),
        ("python -S thread.py", False),
        ("for _ in {1..10}; do python -S short.py; done", True),
    ],
)
def test_half_a_second_of_a_cpu_that_three_programs_share(script, trace):
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    rivals = [subprocess.Popen([*pinned, "timeout", "20", "sh", "-c", "while :; do :; done"]) for _ in range(2)]
    try:
        files = {"thread.py": THREAD, "short.py": WORK.format(0.05), "run.sh": script}
        step = run_script(f"{' '.join(pinned)} bash run.sh", files, trace=trace, timeout=1)
    finally:
        for rival in rivals:
            rival.terminate()
            rival.wait()
    # A machine that is busier still may use up all three timeouts.
    assert step.exit == 0 or step.seconds > 2.5


def test_sleeping_earns_no_extra_time():
    seconds = stretch(0.5)
    step = run_script(f"sleep {1.8 * seconds}", timeout=seconds)
    assert step.timed_out
