"""Time that a repro waits for a CPU does not count towards its timeout, in any of its threads or processes."""

import os
import subprocess

import pytest

from tests.evidence.programs import run_script
from tests.support.command import stretch

pytestmark = pytest.mark.integration

WORK = "import time\nwhile time.thread_time() < {}: pass"
FILES = {
    "thread.py": f"import threading\nthreading.Thread(target=exec, args=[{WORK.format(0.5)!r}, {{}}]).start()",
    "short.py": WORK.format(0.05),
    # The first thread has ended before the deadline, without stopping for a tracer.
    "ended.py": f"""import threading, time
thread = threading.Thread(target=exec, args=[{WORK.format(0.25)!r}, {{}}])
thread.start(), thread.join(), time.sleep(0.6)""",
}


@pytest.mark.parametrize(
    ("script", "trace"),
    [
        ("python -S thread.py", True),
        ("python -S thread.py", False),
        ("python -S ended.py", False),
        ("for _ in {1..8}; do python -S short.py; done", True),
    ],
)
def test_a_cpu_that_seven_programs_share(script, trace):
    """Each script takes more than its timeout here, and less than half of it alone."""
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    rivals = [subprocess.Popen([*pinned, "timeout", "20", "sh", "-c", "while :; do :; done"]) for _ in range(6)]
    try:
        step = run_script(f"{' '.join(pinned)} bash run.sh", FILES | {"run.sh": script}, trace=trace, timeout=2)
    finally:
        for rival in rivals:
            rival.terminate()
            rival.wait()
    # A machine that is busier still may use up all three timeouts.
    assert step.exit == 0 or step.seconds > 5


def test_sleeping_earns_no_extra_time():
    seconds = stretch(0.5)
    step = run_script(f"sleep {1.8 * seconds}", timeout=seconds)
    assert step.timed_out
