import os
import platform
import pty
import shlex
import subprocess
import sys
import venv

import psutil
import pytest
from msgspec.structs import replace

from envdoctor.check.readers import machine
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.model import Probe
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.results.document import read_results
from envdoctor.results.model import AxisInfo, Lock
from tests.check.cases import BAD_PAIR, MEASURED, PAIR_FIXES
from tests.check.matrices import MATRICES, failure, jinja2, made_up, of
from tests.support.command import stretch

# As if it was measured with this Python.
MATRICES = {**MATRICES, "jinja2": jinja2(platform.python_version())}


@pytest.fixture
def environment(tmp_path):
    """Make a virtual environment whose packages are only records, and cannot be imported."""

    def make(*packages):
        root = tmp_path / "my env é"
        venv.create(root, symlinks=True)
        folder = next(root.glob("lib/*/site-packages"))
        for package in packages:
            name, version = package.split("==")
            (folder / f"{name}-{version}.dist-info").mkdir()
            (folder / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
            (folder / f"{name.lower()}.py").write_text("raise SystemExit(9)")
        return root

    return make


def test_a_broken_environment_gets_the_cause_and_the_fix_command(site, check, environment):
    python = environment("Jinja2==2.11.3", "MarkupSafe==2.1.0", "pip==24.0") / "bin/python"
    code, output = check(site(MATRICES["jinja2"]) / "jinja2", "--python", python)
    assert code == 1
    assert "Read: jinja2 2.11.3, markupsafe 2.1.0" in output
    assert "soft_unicode" in output
    assert f"'{python}' -m pip install markupsafe==2.0.1" in output


def test_another_python_is_unknown_and_keeps_the_fix(site, check, environment):
    code, answer = check(
        site(jinja2("3.6.15")), "--python", environment("Jinja2==2.11.3", "MarkupSafe==2.1.0"), "--json"
    )
    assert (code, answer["verdict"], len(answer["fixes"])) == (3, "unknown", 2)
    assert "python 3.6.15 (yours: 3." in answer["text"][0]


def test_a_matched_error_has_the_heading_that_the_page_gives_it(site, check):
    paste = MEASURED.with_name("pastes") / "jinja2-traceback.txt"
    assert "✕ known failure: The error matches" in check(site(MATRICES["jinja2"]), "--paste", paste)[1]


def test_the_default_is_the_python_on_path_even_with_a_json_py_in_the_working_folder(
    site, check, environment, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", str(environment("Jinja2==2.11.3", "MarkupSafe==2.1.0") / "bin"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    assert check(site(MATRICES["jinja2"]), "--json")[1]["values"] == BAD_PAIR


@pytest.mark.parametrize(
    ("matrix", "packages", "verdict", "values"),
    [
        ("jinja2", ["jinja2==3.0.3"], "unknown", {"jinja2": "3.0.3", "markupsafe": "not installed"}),
        ("jinja2", ["jinja2==2.11.3", "markupsafe==2.0.1", "markupsafe==2.1.0"], "depends", {"jinja2": "2.11.3"}),
        ("edges", [], "ok", {"lib": "none"}),
        ("edges", ["lib==3.4.5"], "ok", {"lib": "3.4.5"}),
        ("edges", ["lib==2.1.5"], "unknown", {"lib": "2.1.5"}),
        ("bob", ["bob.learn.em==2.1.4"], "depends", {"bob": "2.1.4"}),
        ("flask", ["Flask==2.2.2", "Werkzeug==3.0.0"], "broken", {}),
        ("flask", ["Werkzeug==3.0.0"], "unknown", {}),
        ("flask", [], "unknown", {}),
    ],
)
def test_packages_are_read_from_their_records(site, check, environment, matrix, packages, verdict, values):
    _, answer = check(site(MATRICES[matrix]), "--python", environment(*packages), "--json")
    assert (answer["verdict"], answer["values"]) == (verdict, values)


def test_a_missing_package_is_not_a_none_that_was_installed_as_a_dependency(site, check, environment):
    info = {"lib": of("pip", "lib", ["none"])}
    results = made_up("m", {"lib": ["none"]}, lambda _: {"lock": Lock(pip={"lib": "1.0"})}, info)
    assert check(site(results), "--python", environment())[0] == 3


def test_conda_packages_and_a_nightly_under_its_own_name(site, check, environment):
    root = environment("tf_nightly_cpu==2.22.0.dev20260905")
    (root / "conda-meta").mkdir()
    (root / "conda-meta/gxx_linux-64-9.5.0-h6c5bc03_30.json").touch()
    code, answer = check(site(MATRICES["tensorflow"]), "--python", root, "--set", "python=3.7", "--json")
    assert (code, answer["cell"]) == (0, "tensorflow=2.22.0.dev20260905,python=3.7,gxx=9.5")


@pytest.mark.skipif(not os.access("/usr/bin/dpkg-query", os.X_OK), reason="needs Debian's packages")
def test_apt_packages(site, check):
    version = subprocess.check_output(["dpkg-query", "-W", "-f=${Version}", "bash"], text=True)
    results = made_up("m", {"bash": [version]}, lambda _: failure(), {"bash": of("apt", "bash", [version])})
    assert check(site(results))[0] == 1


@pytest.mark.parametrize(
    ("content", "code", "shown"),
    [
        (None, 1, "none"),
        ("python", 0, "python"),
        ("cpp", 3, "cpp"),
        ("none", 3, '"none"'),
        ("x" * 40, 3, "(set, not shown)"),
    ],
)
def test_variables(site, check, monkeypatch, content, code, shown):
    if content:
        monkeypatch.setenv("PB_IMPL", content)
    found, answer = check(site(MATRICES["protobuf"]), "--set", "protobuf=4.21.1", "--json")
    assert (found, answer["values"]["impl"]) == (code, shown)
    assert code != 1 or "export PB_IMPL=python" in [fix["command"] for fix in answer["fixes"]]


@pytest.mark.parametrize(("name", "content"), [("MYSQL_PWD", "hunter2"), ("GH_PAT", "abc"), ("DB", "admin:hunter2")])
def test_a_short_secret_is_not_printed(site, check, monkeypatch, name, content):
    monkeypatch.setenv(name, content)
    results = made_up("m", {"mode": ["a"]}, lambda _: failure(), {"mode": of("env", name, ["a"])})
    assert check(site(results), "--json")[1]["values"] == {"mode": "(set, not shown)"}


def test_another_platform_is_unknown(site, check):
    results = MATRICES["edges"]
    results = replace(results, cells=[replace(cell, platform="linux/s390x") for cell in results.cells])
    code, output = check(site(results), "--set", "lib=2.1")
    assert code == 3
    assert "As measured on Linux/s390x: This configuration passes." in output


def test_a_site_answers_for_the_matrices_that_concern_the_user(site, check, environment):
    root, python = site(*MATRICES.values()), environment("jinja2==3.0.3", "markupsafe==2.1.5")
    code, answer = check(root, "--python", python, "--json")
    assert (code, answer["matrix"], len(answer["matrices"])) == (0, "jinja2", len(MATRICES))
    code, answer = check(root, "--python", python, "--set", "tesseract=4.1.1", "--set", "model=system", "--json")
    assert (code, answer["matrix"]) == (1, "tesseract")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "markupsave=1"], 'Did you mean "markupsafe"'),
        (["--python", "/no/such/python"], "Cannot run /no/such/python"),
        (["--python", "/bin/true"], "did not answer as a Python"),
        (["--paste", "no such file"], "Cannot read no such file"),
        (["--paste", "/dev/zero"], "over 10,000,000 characters"),
    ],
)
def test_bad_usage_is_explained(site, check, arguments, message):
    with pytest.raises(EnvdoctorError, match=message):
        check(site(MATRICES["jinja2"]), *arguments)


def results_with_probe(command):
    return made_up("m", {"tool": ["1.0"]}, lambda _: {}, {"tool": AxisInfo(probe=Probe(command, r"tool (\S+)"))})


def test_a_probe_is_printed_and_runs_only_with_consent(site, check, tmp_path):
    root = site(results_with_probe(f"touch {tmp_path}/ran; echo tool 1.0.7 >&2"))
    code, output = check(root)
    assert (code, (tmp_path / "ran").exists()) == (3, False)
    assert f"--run-probes: touch {tmp_path}/ran" in output
    assert check(root, "--run-probes")[0] == 0


@pytest.mark.parametrize(("typed", "code"), [(b"y\n", 0), (b"\n", 3)])
def test_at_a_terminal_the_whole_probe_is_shown_and_the_user_is_asked(site, typed, code):
    root = site(results_with_probe("echo tool 1.0 #\r\x1b[2Kharmless"))
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    command = [sys.executable, "-m", "envdoctor", "check", root]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, timeout=60)
    assert done.returncode == code
    assert rb"echo tool 1.0 #\r\x1b[2Kharmless" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.integration
def test_a_probe_that_hangs_is_ended(site, check, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "PROBE_SECONDS", stretch(0.5))
    code, output = check(site(results_with_probe(f"echo $$ > {tmp_path}/pid; exec sleep 60")), "--run-probes")
    assert (code, "gave no reading" in output) == (3, True)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_probe_uses_the_python_that_was_named(site, check, environment):
    root = environment()
    (next(root.glob("lib/*/site-packages")) / "mine.py").write_text("print('tool 1.0')")
    assert check(site(results_with_probe("python -m mine")), "--run-probes", "--python", root)[0] == 0


def test_a_site_about_other_things_gives_no_verdict(site, check, environment):
    root = site(MATRICES["edges"], replace(MATRICES["edges"], name="again"))
    code, answer = check(root, "--python", environment(), "--json")
    assert (code, answer["verdict"], answer["matrix"]) == (3, "unknown", "")


def test_a_variable_does_not_make_a_matrix_about_another_package_apply(site, check, environment, monkeypatch):
    monkeypatch.setenv("LANG", "C.UTF-8")
    root = site(read_results(MEASURED / "click-ascii-locale"), MATRICES["jinja2"])
    assert check(root, "--python", environment("jinja2==3.0.3", "markupsafe==2.1.5"))[0] == 0


def test_a_dated_matrix_applies_if_its_packages_are_installed(site, check, environment):
    flask = MATRICES["flask"]
    too_early = replace(flask.cells[0], outcome=Outcome.UNINSTALLABLE, lock=Lock())
    root = site(MATRICES["jinja2"], replace(flask, cells=[too_early, *flask.cells[1:]]))
    assert check(root, "--python", environment("flask==2.2.2", "werkzeug==3.1.0"), "--json")[1]["matrix"] == "flask"


def test_another_major_version_of_a_dependency_is_unknown_and_diagnose_is_offered(check, environment):
    root = environment("flask==2.2.2", "werkzeug==3.0.3", "click==8.1.7")
    code, answer = check(MEASURED / "flask-one-date", "--python", root, "--json")
    assert (code, answer["verdict"]) == (3, "unknown")
    assert "werkzeug 2.3.4 (yours: 3.0.3)" in answer["text"][0]
    assert "click 8.1.3 (yours: 8.1.7)" in " ".join(answer["text"])
    source = str(MEASURED / "flask-one-date")
    assert shlex.split(answer["diagnose"])[:6] == ["envdoctor", "diagnose", "--known", source, "--bad", str(root)]


def test_set_values_are_not_about_the_python_on_path(site, check, environment, monkeypatch):
    monkeypatch.setenv("PATH", str(environment("werkzeug==3.0.3") / "bin"))
    assert check(MEASURED / "flask-one-date", "--set", "flask=2.2.2")[0] == 0
    _, answer = check(site(MATRICES["jinja2"]), "--set", "jinja2=2.11.3", "--set", "markupsafe=2.1.0", "--json")
    assert [fix["command"] for fix in answer["fixes"]] == PAIR_FIXES


def test_unset_means_none(site, check):
    code, answer = check(site(MATRICES["protobuf"]), "--set", "protobuf=4.21.1", "--set", "impl=unset", "--json")
    assert (code, answer["values"]["impl"]) == (1, "none")


@pytest.mark.parametrize(("umask", "code"), [(0o077, 1), (0o022, 0), (0o002, 3)])
def test_a_machine_setting_is_read_however_the_matrix_spells_it(site, check, umask, code):
    def cell(value):
        return {"machine": {"umask": value.zfill(3)}, **(failure() if value == "77" else {})}

    results = made_up("m", {"mask": ["022", "77"]}, cell, {"mask": of("machine", "umask", ["022", "77"])})
    root, before = site(results), os.umask(umask)
    try:
        assert check(root)[0] == code
    finally:
        os.umask(before)


def test_a_setting_of_the_recipe_is_named_if_it_differs(site, check):
    results = made_up("m", {"mode": ["a"]}, lambda _: {"recipe": Recipe("true", machine={"cpus": "9999"})})
    code, output = check(site(results), "--set", "mode=a")
    assert (code, "measured with cpus 9999 (yours: " in output) == (0, True)
