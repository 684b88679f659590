"""What a timeout says about real programs that hang."""

import shutil
import subprocess

import pytest

from envdoctor.evidence.classify import classify_run
from envdoctor.matrix.recipe import Recipe
from tests.evidence.programs import needs_stacks, run_script
from tests.support.command import stretch

pytestmark = needs_stacks

PYTHON = """
import asyncio, re, subprocess, sys, threading, time
print("in the buffer")
first, second = threading.Lock(), threading.Lock()
both = threading.Barrier(2)
def take(one, other):
    with one:
        both.wait()
        other.acquire()
def deadlock():
    threads = [threading.Thread(target=take, args=locks) for locks in ((first, second), (second, first))]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
def step():
    for _ in range(20000): pass
def spin():
    while True:
        step()
        step()
def regex():
    re.match("(a+)+$", "a" * 80 + "b")
def nap():
    time.sleep(100)
def full_pipe():
    subprocess.Popen(["yes"], stdout=subprocess.PIPE).wait()
async def fetch():
    await asyncio.Event().wait()
async def serve():
    await fetch()
def tasks():
    asyncio.run(serve())
def stop():
    import os; os.kill(os.getpid(), 19); print("it went on")
globals()[sys.argv[1]]()
"""
C = """
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
volatile long total;
void *take(void *unused) {
  pthread_mutex_lock(&lock);
  return 0;
}
void step(void) { for (int i = 0; i < 100000; i++) total++; }
void spin(void) { for (;;) step(); }
int main(int count, char **argv) {
  pthread_t thread;
  printf("in the buffer\\n");
  if (*argv[1] == 'b') spin();
  if (*argv[1] == 's') raise(SIGSTOP);
  pthread_mutex_lock(&lock);
  pthread_create(&thread, 0, take, 0);
  pthread_join(thread, 0);
}
"""


def hang(script, files, timeout=1.5, **keys):
    timeout = stretch(timeout)
    step = run_script(script, files, timeout=timeout, **keys)
    return classify_run(step, Recipe(script, timeout=timeout)), step.output


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hang")
    (folder / "p.c").write_text(C)
    subprocess.run(["cc", "-g", "-pthread", "p.c", "-o", "p"], cwd=folder, check=True)
    return folder / "p"


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        ("deadlock", "python is in a deadlock, waiting for a lock in take (r.py:9)"),
        ("spin", "python is busy on the CPU in spin (r.py:1"),
        pytest.param("regex", "python is busy on the CPU in match under regex (r.py:21)", marks=pytest.mark.slow),
        ("nap | cat", "python is sleeping in nap (r.py:23)"),
        ("full_pipe", "yes is in a deadlock, waiting to write to a full pipe"),
        ("stop", "python is stopped by a signal in stop (r.py:33)"),
        ("tasks", "wait under fetch (r.py:27)"),
    ],
)
def test_a_python_hang_has_its_place_and_its_buffered_output(mode, said):
    found, output = hang(f"python r.py {mode}", {"r.py": PYTHON})
    assert said in found.summary
    assert output == "in the buffer\n"


def test_threads_are_read_without_the_tracer_too():
    found, _ = hang("python r.py deadlock", {"r.py": PYTHON}, trace=False)
    assert found.python_stack[0].source == "other.acquire()"
    assert [(thread.name, thread.count) for thread in found.threads][1:] == [("main thread", 1)]
    assert found.threads[0].count == 2


def test_native_hangs_are_told_apart(program):
    found = {}
    for mode in ("busy", "stop", "deadlock"):
        found[mode], output = hang(f"{program} {mode}", {}, timeout=0.6)
        assert output == "in the buffer\n"
    # Nearly all of its time is spent in step(), which returns.
    assert found["busy"].summary.endswith("p is busy on the CPU in spin (p.c:12)")
    assert found["stop"].summary.endswith("p is stopped by a signal in main (p.c:17)")
    assert found["deadlock"].summary.endswith("p is in a deadlock, waiting for a lock in take (p.c:8)")
    assert len({each.signature for each in found.values()}) == 3
    assert {each.signature_v1 for each in found.values()} == {"a70c8fb626c0"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("javac"), reason="Java is not installed")
def test_java_reports_its_own_deadlock():
    source = """
    public class App {
        static void both(Object x, Object y) { synchronized (x) { try { Thread.sleep(300); } catch (Exception e) {}
            synchronized (y) { } } }
        public static void main(String[] args) { new Thread(() -> both("a", "b")).start(); both("b", "a"); }
    }"""
    found, _ = hang("java App.java", {"App.java": source}, timeout=10)
    assert "java is in a deadlock" in found.summary
    assert found.frames[:2] == ["App.both", "App.main"]
