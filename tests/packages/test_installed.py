import io
import os
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from envdoctor.doctor.sides.environment import read_environment
from envdoctor.engines import inventory
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.ecosystem import InstalledPackages
from envdoctor.packages.interpreter import Interpreter, find_interpreter
from tests.support.index import wheel


def python_with(prefix, *folders):
    return Interpreter("3.12.1", "Linux", "x86_64", str(prefix), list(map(str, folders)), frozenset(), "/my env/python")


def add_record(folder, name, version):
    record = folder / f"{name}-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def test_pip_packages_come_from_the_first_folder_that_has_them(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    add_record(first, "My_Lib", "2.0")
    add_record(second, "my_lib", "1.0")
    add_record(second, "twice", "1.0")
    add_record(second, "twice", "1.1")
    (second / "old-0.1-py3.12.egg-info").write_text("Name: old\nVersion: 0.1\n")
    packages = InstalledPackages(python_with(tmp_path, first, tmp_path / "missing", second))
    assert packages.read_versions("pip") == {"my-lib": "2.0", "twice": None, "old": "0.1"}


def test_a_package_manager_that_is_not_in_use_differs_from_one_with_no_packages(tmp_path):
    assert InstalledPackages(None).read_versions("pip") is None
    assert InstalledPackages(python_with(tmp_path)).read_versions("pip") == {}
    assert InstalledPackages(python_with(tmp_path)).read_versions("conda") is None


def test_the_active_conda_environment_comes_before_the_pythons_own(tmp_path):
    for prefix, record in (("active", "libgcc-ng-9.5-h1_0.json"), ("own", "zlib-1.3-h2_0.json")):
        (tmp_path / prefix / "conda-meta").mkdir(parents=True)
        (tmp_path / prefix / "conda-meta" / record).touch()
    python = python_with(tmp_path / "own")
    assert InstalledPackages(python).read_versions("conda") == {"zlib": "1.3"}
    assert InstalledPackages(python, str(tmp_path / "active")).read_versions("conda") == {"libgcc-ng": "9.5"}


def test_the_pip_command_names_the_python(tmp_path):
    add_record(tmp_path, "pip", "24.0")
    commands = InstalledPackages(python_with(tmp_path, tmp_path)).fix_commands()
    assert commands["pip"].install == "'/my env/python' -m pip install"


@pytest.mark.parametrize(("code", "version"), [("new", "2.0"), ("old", "1.9"), ("edited", "unknown")])
def test_two_records_of_one_package_give_every_command_one_answer(tmp_path, code, version):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    [site] = tmp_path.glob("lib/*/site-packages")
    for each, text in (("1.9", "old"), ("2.0", "new")):
        zipfile.ZipFile(io.BytesIO(wheel("lib", each, more_files={"lib.py": text})[1])).extractall(site)
    (site / "lib.py").write_text(code)
    checked = InstalledPackages(find_interpreter(str(tmp_path))).read_versions("pip")["lib"] or "unknown"
    step = {"script": inventory.script_for(EnvironmentSpec()), "timeout": 30, "list_packages": True}
    with closing(SupervisorPool()) as pool:
        request = {"steps": [step], "env": {"VIRTUAL_ENV": str(tmp_path), "PATH": os.defpath}, "scratch": str(tmp_path)}
        locked = inventory.read_inventory(pool.send(request).steps[0]).pip["lib"]
    assert checked == locked == read_environment("venv", str(tmp_path)).side.pip["lib"] == version
