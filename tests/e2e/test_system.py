"""What an environment takes from its system, and what it keeps from its build."""

import pytest

# Prints how many modules an import had to compile.
COUNT_COMPILED = """
    python -v -c 'import {}' 2>&1 | grep -c 'code object from /.*site-packages' || true
"""


@pytest.mark.parametrize(
    ("anywhere", "packages"),
    [
        ("local", "pip: pygments==2.17.2"),
        ("local", "conda: pygments"),
        ("docker", "pip: pygments==2.17.2"),
        pytest.param("docker", "conda: pygments", marks=pytest.mark.slow),
    ],
    indirect=["anywhere"],
)
def test_packages_have_bytecode(anywhere, packages):
    repro = COUNT_COMPILED.format("pygments.lexers.python").strip()
    done = anywhere.run(f"python: 3.11\n{packages}\nrun: |\n  python -c 'import pygments'\n  {repro}")
    assert (done.cell["outcome"], anywhere.log(done.cell).strip()) == ("pass", "0")


LIBRARIES = """
import ctypes, shutil, subprocess
import bz2, curses, hashlib, lzma, readline, sqlite3, ssl, uuid, xml.parsers.expat, zlib

ssl.create_default_context()
for name in ("libgomp.so.1", "libssl.so.3", "libsqlite3.so.0"):
    try:
        ctypes.CDLL(name)
    except OSError:
        continue
    raise SystemExit(name + " came with Python")
ctypes.CDLL("libz.so.1"), ctypes.CDLL("libstdc++.so.6")
maps = open("/proc/self/maps").read()
assert "-linux-gnu/libz.so" in maps and "-linux-gnu/libstdc++.so" in maps and "-linux-gnu/libgcc_s.so" in maps
assert shutil.which("tput") == "/usr/bin/tput"
subprocess.run("openssl rand -hex 4 && echo a | bzip2 | bzcat", shell=True, check=True)
"""


def test_with_a_base_only_python_itself_uses_the_libraries_that_came_with_it(docker_user):
    docker_user.write("libraries.py", LIBRARIES)
    done = docker_user.run("base: debian:bookworm-slim\npython: 3.11\nfiles: libraries.py\nrun: python libraries.py")
    assert done.cell["outcome"] == "pass", docker_user.log(done.cell)


def test_python_system_is_the_systems_own(anywhere):
    done = anywhere.run("""
        python: system
        pip: six==1.16.0
        run: python -c 'import platform, six, sys; print(sys.base_prefix, platform.python_version())'
    """)
    prefix, version = anywhere.log(done.cell).split()
    lock = done.cell["lock"]
    assert prefix in ("/usr", "/usr/local")
    assert (lock["system_python"], lock["pip"]["six"], lock["conda"]) == (version, "1.16.0", {})


def test_a_made_base_has_time_zones_and_starts_no_services(docker_user):
    done = docker_user.run("env: {TZ: Asia/Tokyo}\nrun: date +%z; /usr/sbin/policy-rc.d || echo $?")
    assert (docker_user.log(done.cell).split(), done.cell["caveats"]) == (["+0900", "101"], [])


def test_run_finds_what_setup_left_in_home_and_its_own_changes_are_dropped(anywhere):
    done = anywhere.run("""
        setup: echo kept > ~/made
        repeat: 2
        run: cat ~/made; rm ~/made
    """)
    assert [attempt["outcome"] for attempt in done.cell["attempts"]] == ["pass", "pass"]
