import os
import subprocess
import sys
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from envdoctor.engines.common import compile_variables

# Prints each file that is compiled, also by a worker process.
PRELUDE = """
import os, sys, sysconfig
sysconfig.get_path = lambda name: sys.argv[1]
def report(event, arguments):
    if event == "compile" and str(arguments[1]).startswith(sys.argv[1]):
        os.write(1, os.path.basename(arguments[1]).encode() + b"\\n")
sys.addaudithook(report)
"""


@pytest.fixture
def install(tmp_path):
    """Return a function that writes a package into a site folder, and starts to compile it."""

    def start(site, modules):
        (tmp_path / site / "package").mkdir(parents=True)
        for name, source in modules.items():
            (tmp_path / site / "package" / name).write_text(source)
        [program] = compile_variables(str(tmp_path / "cache")).values()
        return subprocess.Popen([sys.executable, "-c", PRELUDE + program, tmp_path / site], stdout=subprocess.PIPE)

    return start


def list_compiled(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return sorted(output.decode().split())


def run_from_bytecode(site, script):
    """Return what a script prints. It must not have to compile anything in the site folder."""
    script = f"{PRELUDE}sys.path.insert(0, sys.argv[1])\n{script}"
    return subprocess.check_output([sys.executable, "-B", "-c", script, site], text=True).strip()


def test_a_later_release_compiles_only_the_modules_that_changed(install, tmp_path):
    same = {"same.py": "def where(): pass", "invalid.py": "print 1"}
    assert list_compiled(install("old", same | {"version.py": "N = 1"})) == ["invalid.py", "same.py", "version.py"]
    assert list_compiled(install("new", same | {"version.py": "N = 2"})) == ["version.py"]
    script = "from package import same, version; print(version.N, same.where.__code__.co_filename)"
    assert run_from_bytecode(tmp_path / "new", script) == f"2 {tmp_path}/new/package/same.py"
    assert not Path(cache_from_source(tmp_path / "new/package/invalid.py")).exists()


def test_parallel_builds_compile_a_large_package_once(install, tmp_path):
    modules = {f"m{number}.py": f"N = {number}\n" * 200 for number in range(100)}
    builds = [install(site, modules) for site in "ab"]
    assert sorted(name for build in builds for name in list_compiled(build)) == sorted(modules)
    for site in "ab":
        script = "print(sum(__import__(f'package.m{n}', fromlist='N').N for n in range(100)))"
        assert run_from_bytecode(tmp_path / site, script) == "4950"


@pytest.mark.parametrize("size", [0, 20])
def test_a_cached_module_that_was_cut_short_is_compiled_again(install, tmp_path, size):
    list_compiled(install("first", {"m.py": "N = 1"}))
    [entry] = (tmp_path / "cache").glob("*/*")
    entry.write_bytes(entry.read_bytes()[:size])
    assert list_compiled(install("second", {"m.py": "N = 1"})) == ["m.py"]
    assert run_from_bytecode(tmp_path / "second", "from package.m import N; print(N)") == "1"


def test_bytecode_is_shared_only_between_links_to_one_source(tmp_path):
    def compile_site(site, source):
        module = tmp_path / site / "package/m.py"
        module.parent.mkdir(parents=True)
        module.hardlink_to(source)
        [program] = compile_variables(str(tmp_path / "cache")).values()
        subprocess.run([sys.executable, "-c", PRELUDE + program, tmp_path / site], check=True, capture_output=True)
        return Path(cache_from_source(module))

    for number in (1, 2):  # two releases that Python could not tell apart
        (tmp_path / f"{number}.py").write_text(f"N = {number}")
        os.utime(tmp_path / f"{number}.py", (1000, 1000))
    first = compile_site("a", tmp_path / "1.py")
    assert first.samefile(compile_site("b", tmp_path / "1.py"))
    compile_site("c", tmp_path / "2.py")
    assert run_from_bytecode(tmp_path / "c", "from package.m import N; print(N)") == "2"
    first.write_bytes(b"")  # as after a power cut
    compile_site("d", tmp_path / "1.py")
    assert run_from_bytecode(tmp_path / "d", "from package.m import N; print(N)") == "1"
