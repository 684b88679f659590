"""conda environments, from conda-forge and from a mirror on loopback."""

import hashlib
import json

import pytest

from tests.support.index import tar_of

OLD_COMPILER = """
python: 3.11
conda: zlib
files: z.cc
build: $CXX $CXXFLAGS z.cc $LDFLAGS -lz -o z
run: ./z; python -V
output: ^7 \\d.*\\nPython 3.11
axes: {gxx: {conda: gxx_linux-64, values: 7.3}}
"""
USES_ZLIB = """
#include <iostream>
#include <zlib.h>
int main() { std::cout << __GNUC__ << " " << zlibVersion() << std::endl; }
"""


def test_a_conda_mirror_with_a_login_leaves_no_trace(user, index, pkg):
    record = {"name": pkg, "version": "1", "build": "0", "build_number": 0, "subdir": "noarch", "depends": []}
    package = tar_of({"info/index.json": json.dumps(record), "info/files": "lamp.txt\n", "lamp.txt": "lit"}, "w:bz2")
    listed = {f"{pkg}-1-0.tar.bz2": record | {"sha256": hashlib.sha256(package).hexdigest()}}
    index.files[f"conda-forge/noarch/{pkg}-1-0.tar.bz2"] = package
    index.files["conda-forge/noarch/repodata.json"] = json.dumps({"packages": listed}).encode()
    index.login = "me:s3cret"
    done = user.run(
        f"conda: {pkg}\ntrace: false\nrun: cd $CONDA_PREFIX; cat lamp.txt; ! grep -rE 's3cret|{index.server_port}/' .",
        CONDA_CHANNEL_ALIAS=f"http://me:s3cret@{index.address}/files",
    )
    assert (done.cell["outcome"], user.log(done.cell)) == ("pass", "lit")


def test_conda_conflicts_and_outages(user, index):
    assert user.run("python: 3.1\nrun: 'true'").cell["outcome"] == "uninstallable"
    for index.status in (401, 503):
        done = user.run(
            "conda: make\nrun: 'true'", "--out", index.status, CONDA_CHANNEL_ALIAS=f"http://{index.address}"
        )
        assert done.cell["outcome"] == "unavailable"


@pytest.mark.slow
def test_conda_as_of_moves_packages_but_not_the_interpreter(user):
    done = user.run("python: 3.11\nconda: six\nrun: python -c 'import six'\naxes: {as_of: [2023-01-01, 2025-06-01]}")
    old, new = (cell["lock"]["conda"] for cell in done.cells.values())
    assert (old["six"], new["six"]) == ("1.16.0", "1.17.0")
    assert old["python"] == new["python"]


@pytest.mark.slow
def test_the_standard_library_is_not_compiled_again_in_every_attempt(user, tmp_path):
    run = "python -v -c 'import asyncio, decimal, json, unittest' 2>&1 | grep -c 'bytecode is stale' || true"
    done = user.run(f"python: 3.11\nsetup: ': {tmp_path}'\nrun: {run}")
    assert user.log(done.cell) == "0\n"


@pytest.mark.slow
def test_a_spec_may_name_its_build(user):
    lock = user.run("conda: make\nrun: 'true'").cell["lock"]
    done = user.run(f"conda: make={lock['conda']['make']}={lock['conda_builds']['make']}\nrun: make -v")
    assert (done.cell["outcome"], done.cell["lock"]) == ("pass", lock)


@pytest.mark.slow
def test_an_old_compiler_works_beside_a_current_python(anywhere):
    anywhere.write("z.cc", USES_ZLIB)
    cell = anywhere.run(OLD_COMPILER).cell
    assert cell["outcome"] == "pass", anywhere.log(cell)
    conda = cell["lock"]["conda"]
    assert conda["gxx_linux-64"] == "7.3.0"
    assert conda["compilers/ld_impl_linux-64"] != conda["ld_impl_linux-64"]
    again = anywhere("matrix", "replay", "reports/m", "--engine", anywhere.engine, "--json")
    assert (again.code, again.json["not_restored"]) == (0, [])


@pytest.mark.slow
def test_a_compiler_hides_no_other_conflict(user):
    cell = user.run("python: 3.12\nconda: [gxx_linux-64=7.3, openssl=1.0.2]\nrun: 'true'").cell
    assert cell["outcome"] == "uninstallable"
    assert "openssl" in cell["summary"]
    assert "ld_impl" not in cell["summary"]


@pytest.mark.slow
def test_a_command_that_ends_on_an_answer_from_conda_exits_cleanly(user):
    """An exit under the thread that brought the answer is a segfault, most often on a busy machine."""
    user.write("m.yaml", "run: 'true'\naxes: {make: {conda: make, discover: {last: 1}}}")
    assert [user("matrix", "expand", "m.yaml", "--refresh").code for _ in range(6)] == [0] * 6
