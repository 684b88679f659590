"""Programs that behave differently when they are traced get the outcome that they have without envdoctor."""

import shutil
import subprocess

import pytest
import yaml

from tests.support.command import User

SOURCE = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>
char *volatile block;
int main(int count, char **argv) {
  struct epoll_event event;
  if (*argv[1] == 'l') for (int i = 0; i < 9; i++) block = malloc(9);
  if (*argv[1] == 'o') { block = malloc(9); return block[10]; }
  if (*argv[1] != 'w') return 0;
  if (!fork()) { usleep(100000); _exit(0); }
  if (epoll_wait(epoll_create(1), &event, 1, 1000) < 0) { perror("epoll_wait"); return 1; }
}
"""
# name: (repro, outcome, what is named as the reason to run it again)
CASES = {
    "healthy": ("./asan fine", "pass", "LeakSanitizer"),
    "aborts": ("ASAN_OPTIONS=abort_on_error=1 ./asan fine", "pass", "LeakSanitizer"),
    "silent": ("ASAN_OPTIONS=abort_on_error=1 ./asan fine 2>/dev/null", "pass", "LeakSanitizer"),
    "leak": ("./asan leak", "fail", "LeakSanitizer"),
    "overflow": ("ASAN_OPTIONS=abort_on_error=1 ./asan overflow", "crash", None),
    "hidden-crash": ("sh -c 'kill -SEGV $$' || true; ./asan fine", "crash", None),
    "interrupted": ("./plain wait", "pass", "a system call"),
    "gdb": ("gdb -batch -ex run /bin/true", "pass", "gdb"),
    "gdb-finds-a-fault": ("gdb -batch -ex run /bin/false >log 2>&1 || :; ! grep 'code 01' log", "fail", "gdb"),
    "strace": ("strace -f -o /dev/null true", "pass", "strace"),
}


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("tracer"))
    user.write("a.c", SOURCE)
    subprocess.run("cc -fsanitize=address a.c -o asan && cc a.c -o plain", shell=True, cwd=user.folder, check=True)
    values = {name: {"run": run} for name, (run, *_) in CASES.items()}
    return user.run(
        yaml.safe_dump({"files": ["asan", "plain"], "repeat": 1, "axes": {"case": {"values": values}}})
    ).cells


@pytest.mark.parametrize("name", CASES)
def test_the_tracer_does_not_decide_the_outcome(cells, name):
    _, outcome, reason = CASES[name]
    if reason in ("gdb", "strace") and not shutil.which(reason):
        pytest.skip(f"{reason} is not installed")
    cell = cells[f"case={name}"]
    assert cell["outcome"] == outcome
    assert cell["machine"]["umask"] == "022"
    said = [caveat for caveat in cell["caveats"] if caveat.startswith("It was run again untraced")]
    assert [f"as {reason}" in caveat for caveat in said] == ([True] if reason else [])


def test_a_bus_error_says_when_shared_memory_is_full(docker_user):
    docker_user.write(
        "fill.c",
        """
        #include <fcntl.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(int count, char **argv) {
          int size = 8 << 20, file = open("/dev/shm/block", O_RDWR | O_CREAT, 0600);
          unlink("/dev/shm/block");
          ftruncate(file, count > 1 ? 0 : size);
          memset(mmap(0, size, PROT_WRITE, MAP_SHARED, file, 0), 1, size);
        }
        """,
    )
    subprocess.run(["cc", "-w", "fill.c", "-o", "fill"], cwd=docker_user.folder, check=True)
    matrix = "files: fill\nmachine: {shm: 4M}\nrepeat: 1\nrun: ./fill {{ how == 'short' and how or '' }}"
    cells = docker_user.run(matrix + "\naxes: {how: [full, short]}").cells
    assert [cell["summary"] for cell in cells.values()] == [
        "fill died of SIGBUS in main (/dev/shm was full)",
        "fill died of SIGBUS in main",
    ]
