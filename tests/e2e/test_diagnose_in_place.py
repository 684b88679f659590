"""A trial is the user's own environment and folder, with overlays and without, and nothing of the user's changes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doctor.pair import BROKEN, GO, PLACES, WORKS, Pair, list_blamed
from tests.e2e.test_package_sources import BACKEND
from tests.faults.runs import RESTRICTED
from tests.support.command import wait_until
from tests.support.outputs import git_init

LIB = [("pip", "lib")]
ON_LINUX = sys.platform == "linux"


@pytest.fixture
def pair(tmp_path, index):
    (tmp_path / "all").mkdir()
    return Pair(tmp_path / "all", index)


@pytest.fixture(params=PLACES if ON_LINUX else ["overlays"])
def anyhow(pair, request):
    pair.through = PLACES[request.param]
    return pair


@pytest.fixture(params=["overlays", "no namespaces"] if ON_LINUX else ["overlays"])
def both_ways(pair, request):
    pair.through = PLACES[request.param]
    return pair


@pytest.fixture(params=["overlays", *[pytest.param("no namespaces", marks=pytest.mark.slow)] * ON_LINUX])
def either_way(pair, request):
    """For what the two ways do with the same code. The second is in the slow tier."""
    pair.through = PLACES[request.param]
    return pair


def test_the_command_has_all_that_is_around_it_and_what_it_writes_is_discarded(anyhow):
    anyhow.break_lib()
    git_init(anyhow.project)
    anyhow.user.write("../data/a.csv", "1")
    (anyhow.home / ".myapp.cfg").write_text("1")
    (anyhow.home / ".myapp").mkdir()
    (anyhow.project / "link").symlink_to(anyhow.project.parent / "data/a.csv")
    anyhow.user.write("data.db", "old\n")
    command = f"""git rev-parse --git-dir; cat ../data/*.csv link ~/.myapp.cfg; [ "$MINE" = yes ]
    site=$(python -c 'import site; print(site.getsitepackages()[0])')
    for file in ~/.myapp/cache "$PWD/cache" "$site/cache"; do [ ! -e "$file" ]; touch "$file"; done
    [ $(wc -l < data.db) = 1 ]; echo new >> data.db; rm "$site/other.py" ~/.myapp.cfg; {GO}"""
    done = anyhow.diagnose(command, MINE="yes")
    assert list_blamed(done) == LIB
    assert ("allows no overlays" in done.err) == (anyhow.through is RESTRICTED or not ON_LINUX)
    anyhow.check_fix(done, GO)


def test_a_path_into_the_projects_environment_leads_to_the_trials(both_ways):
    both_ways.break_lib()
    both_ways.user.write("Makefile", f"all:\n\t.venv/bin/{GO}\n")
    assert list_blamed(both_ways.diagnose("make")) == LIB


def test_uv_run_uses_the_trial_and_the_fix_changes_the_lock(either_way):
    either_way.break_lib()
    either_way.user.write("pyproject.toml", '[project]\nname = "app"\nversion = "1"\ndependencies = ["lib"]\n')
    variables = {"UV_DEFAULT_INDEX": either_way.index.url, "UV_CACHE_DIR": either_way.folder.parent / "uv"}
    subprocess.run(["uv", "lock", "-q"], cwd=either_way.project, env=either_way.user.variables(variables), check=True)
    done = either_way.diagnose(f"uv run {GO}", **variables)
    assert (list_blamed(done), done.json["fix"]) == (LIB, "uv add --group pins 'lib<2.0'")
    either_way.check_fix(done, f"uv run {GO}", **variables)


def test_an_editable_project_and_an_installer_change_nothing(both_ways):
    both_ways.break_lib()
    both_ways.user.write("pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n')
    both_ways.user.write("b.py", BACKEND)
    both_ways.user.write("acme.py", "import pathlib; pathlib.Path(__file__).with_name('data.db').write_text('new')")
    both_ways.user.write("data.db", "old")
    for venv in (both_ways.good, both_ways.bad):
        install = ["uv", "pip", "install", "-q", "--no-cache", "--python", venv, "-e", both_ways.project]
        subprocess.run(install, env=both_ways.user.variables({}), check=True)
    command = f"uv pip uninstall --python {both_ways.good}/bin/python other; cd /; python -c 'import acme'; {GO}"
    assert list_blamed(both_ways.diagnose(command)) == LIB


def test_kill_9_changes_nothing(both_ways, tmp_path_factory):
    both_ways.break_lib()
    outside, before = tmp_path_factory.mktemp("outside"), both_ways.read_files()
    edited = "python -c 'import lib, other; exit(lib.version == other.version)'"
    script = (
        f"touch made ~/made; if {edited}; then echo $$ > {outside}/new; mv {outside}/new {outside}/pid; sleep 99; fi"
    )
    process = both_ways.start(f"{script}; {GO}", "--jobs", "1", TMPDIR=tmp_path_factory.mktemp("scratch"))
    wait_until((outside / "pid").exists)
    process.kill()
    process.communicate(timeout=60)
    wait_until(lambda: not Path("/proc", (outside / "pid").read_text().strip()).exists(), 30)
    assert both_ways.read_files() == before


def test_a_package_that_wrote_over_another(either_way):
    either_way.index.publish("lib", "1.0", WORKS)
    for venv in (either_way.good, either_way.bad):
        either_way.install(venv, "lib", "1.0", WORKS)
    either_way.install(either_way.bad, "rival", "1.0", **{"lib.py": "import rival"})
    done = either_way.diagnose(GO)
    assert list_blamed(done) == [("pip", "rival")]
    assert "1 file overwritten by rival (lib.py)" in done.err
    either_way.check_fix(done, GO)


def test_a_damaged_install_is_not_blamed_on_its_release(either_way):
    for venv, version in ((either_way.good, "1.0"), (either_way.bad, "2.0")):
        either_way.index.publish("lib", version, WORKS)
        either_way.install(venv, "lib", version, WORKS)
    (either_way.find_site(either_way.bad) / "lib.py").unlink()
    done = either_way.diagnose(GO)
    assert list_blamed(done) == [("install", "lib")]
    either_way.check_fix(done, GO)


@pytest.mark.parametrize("kind", ["install", "file"])
def test_what_pythonpath_hides_is_named_even_if_envdoctor_needs_it_too(either_way, kind):
    for venv in (either_way.good, either_way.bad):
        either_way.install(venv, "jinja2", "3.0", WORKS)
    extra = either_way.folder / "extra"
    either_way.install(extra, "jinja2", "1.0", "raise ImportError('too old')")
    (extra / "msgspec.py").write_text("raise ImportError('not this one')")
    if kind == "file":
        shutil.rmtree(extra / "jinja2-1.0.dist-info")
    variables = {"PYTHONPATH": extra, "PATH": f"{either_way.bad}/bin:/usr/bin:/bin"}
    done = either_way.diagnose("python -c 'import jinja2'", bad="here", **variables)
    assert list_blamed(done) == [(kind, "jinja2" if kind == "install" else f"{extra}/jinja2.py")]
    either_way.check_fix(done, "python -c 'import jinja2'", **variables)


@pytest.mark.skipif(not ON_LINUX, reason="it needs Linux's loader")
def test_a_library_on_a_path_that_would_break_envdoctor(both_ways):
    folder = both_ways.folder / "libs"
    folder.mkdir()
    for name in ("libz.so.1", "libffi.so.8", "libssl.so.3"):
        subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", folder / name], check=True)
    command = "echo hello | git hash-object --stdin"
    both_ways.through = [*both_ways.through, "env", f"LD_LIBRARY_PATH={folder}"]
    done = both_ways.diagnose(
        f"git init -q new; cd new; {command} -w", bad="here", PATH=f"{both_ways.bad}/bin:/usr/bin:/bin"
    )
    assert list_blamed(done) == [("library", "libz.so.1")]
    assert (done.json["fix"], done.json["fix_tested"]) == ("unset LD_LIBRARY_PATH", True)


@pytest.mark.parametrize("variable", ["HOME", "MODELS"])
def test_a_file_in_a_folder_that_a_variable_names(either_way, variable):
    options = []
    for end in ("good", "bad"):
        folder = either_way.folder / f"{end}-files"
        (folder / "deep").mkdir(parents=True)
        for name in ("deep/model", "unused"):
            (folder / name).write_text(end)
        options += [f"--{end}-env", f"{variable}={folder}"]
    command = f'grep good "${variable}/deep/model"'
    done = either_way.diagnose(command, *options)
    assert list_blamed(done) == [("file", f"{folder}/deep/model")]
    either_way.check_fix(done, command, **{variable: folder})
    assert (folder / "deep/model.off").read_text() == "bad"


def test_a_program_that_another_on_the_path_hides(both_ways):
    folder = both_ways.folder / "tools"
    folder.mkdir()
    (folder / "sort").write_text("#!/bin/sh\nexit 3\n")
    (folder / "sort").chmod(0o755)
    done = both_ways.diagnose("sort /dev/null", "--bad-env", f"PATH={folder}:/usr/bin:/bin")
    assert (list_blamed(done), done.json["fix_tested"]) == ([("program", "sort")], True)


@pytest.mark.skipif(not ON_LINUX, reason="it needs a network namespace")
def test_private_packages_with_no_network_and_an_empty_cache(pair, tmp_path):
    pair.break_lib()
    pair.through = ["unshare", "--user", "--map-current-user", "--net"]
    done = pair.diagnose(GO, ENVDOCTOR_CACHE=tmp_path / "cache", UV_HTTP_RETRIES=0)
    assert list_blamed(done) == LIB
    assert (done.json["fix_tested"], done.json["fix"].endswith("lib==1.0")) == (False, True)
    assert done.json["causes"][0]["changes"][0]["first_bad"] is None


@pytest.mark.parametrize("command", ["tox --version", "/usr/bin/python3 -c 'import json'"])
def test_a_command_that_goes_around_the_trial_is_not_called_the_same(both_ways, command):
    both_ways.break_lib()
    done = both_ways.diagnose(command)
    assert (done.json["verdict"], "does not use the" in done.err) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="it needs a system's Python")
def test_python_is_not_blamed_for_a_command_that_names_another(user, index):
    system = Path("/usr/bin/python3").resolve().name
    other = "3.11" if system == "python3.12" else "3.12"
    index.publish("lib", "1.0")
    user.write("same.txt", "lib==1.0")
    sides = ["--good", "same.txt", "--bad", "same.txt", "--good-python", system[6:], "--bad-python", other]
    done = user(
        "diagnose", *sides, "--engine", "local", "--json", "--", system, "-c", "import lib", PIP_INDEX_URL=index.url
    )
    assert (done.json["verdict"], done.json["causes"]) == ("inconclusive", [])
    assert f"it starts Python {system[6:]}" in done.err


def test_a_strangers_packages_get_no_secret(either_way):
    either_way.install(either_way.bad, "lib", "2.0", BROKEN)
    looks = "import os; assert 'API_TOKEN' not in os.environ and not os.path.exists(os.path.expanduser('~/.aws/key'))"
    either_way.index.publish("lib", "1.0", f"{looks}\n{WORKS}")
    (either_way.home / ".aws").mkdir()
    (either_way.home / ".aws/key").write_text("secret")
    either_way.user.write("theirs.json", json.dumps({"envdoctor_snapshot": 1, "pip": {"lib": "1.0"}}))
    assert list_blamed(either_way.diagnose(GO, good="theirs.json", API_TOKEN="hunter2hunter2")) == LIB


@pytest.mark.skipif(not ON_LINUX, reason="it needs overlays")
def test_a_folder_that_is_too_large_to_copy_and_has_a_mount_in_it(pair):
    pair.break_lib()
    with (pair.project / "data.bin").open("wb") as file:
        file.truncate(300 << 20)
    (pair.project / "disk").mkdir()
    mount = 'mount -t tmpfs tmpfs disk && echo 1 > disk/file && "$@" && [ "$(ls disk)" = file ]'
    pair.through = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    process = pair.start(f"cat disk/file; [ -s data.bin ]; [ ! -e disk/new ]; touch disk/new new; {GO}")
    out, err = process.communicate(timeout=200)
    assert (process.returncode, json.loads(out)["verdict"]) == (0, "found"), err
    assert not (pair.project / "new").exists()


@pytest.mark.skipif(not ON_LINUX, reason="it needs seccomp")
def test_without_overlays_a_write_by_a_fixed_path_is_noticed(pair):
    pair.break_lib()
    pair.through = RESTRICTED
    pair.user.write("repro.py", f"open({str(pair.project / 'cache')!r}, 'w')")
    out, err = pair.start("python repro.py").communicate(timeout=200)
    assert (json.loads(out)["verdict"], "perhaps through a trial" in err) == ("inconclusive", True)


def test_a_command_that_starts_another_python_is_a_damaged_install(pair):
    pair.index.publish("lib", "1.0", WORKS)
    for venv in (pair.good, pair.bad):
        pair.install(venv, "lib", "1.0", WORKS)
        with (pair.find_site(venv) / "lib-1.0.dist-info/RECORD").open("a") as record:
            record.write("../../../bin/tool,,\n")
        (venv / "bin/tool").write_text(f"#!{venv if venv is pair.good else '/gone'}/bin/python\nimport lib\n")
        (venv / "bin/tool").chmod(0o755)
    done = pair.diagnose("tool")
    assert (list_blamed(done), "written for another Python (bin/tool)" in done.err) == ([("install", "lib")], True)


def test_an_empty_folder_that_python_imports(pair):
    (pair.find_site(pair.bad) / "fast").mkdir()
    done = pair.diagnose("! python -c 'import fast' || false")
    assert (list_blamed(done), done.json["fix_tested"]) == ([("file", f"{pair.find_site(pair.bad)}/fast")], True)
