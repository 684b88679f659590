"""`envdoctor diagnose -- COMMAND`, with no good side, and with packages from an index on loopback."""

import subprocess
import sys

import pytest

from tests.doctor.pair import BROKEN, GO, PLACES, WORKS, Pair, list_blamed

# A stand-in for a test runner, which prints its totals as pytest does.
RUNNER = """
import lib
if not hasattr(lib, "go"):
    print("1 passed, 1 skipped in 0.01s")
else:
    print("1 failed, 1 passed in 0.01s")
    raise SystemExit(1)
"""


@pytest.fixture
def here(tmp_path, index):
    (tmp_path / "all").mkdir()
    pair = Pair(tmp_path / "all", index)
    pair.good = None
    pair.user.env["PATH"] = f"{pair.bad}/bin:{pair.user.env['PATH']}"
    return pair


def publish(here, name, releases, installed=None, requires=()):
    """Publish one release a year from 2015 on, and install one of them: by default the last."""
    for year, (version, code) in enumerate(releases.items(), 2015):
        here.index.publish(name, version, code, requires, uploaded=f"{year}-01-01T00:00:00Z")
    version = installed or list(releases)[-1]
    here.install(here.bad, name, version, releases[version], requires)


def publish_aged_app(here):
    """app 1.0 needs what lib 3 and helper 2 have dropped. app 2.0 does not."""
    publish(
        here,
        "app",
        {"1.0": "from lib import old\nfrom helper import old", "2.0": ""},
        "1.0",
        ["lib", "helper", "other"],
    )
    publish(here, "lib", {"1.0": "old = 1", "2.0": "old = 1", "3.0": "", "4.0": ""})
    publish(here, "helper", {"1.0": "old = 1", "1.1": "old = 1", "2.0": ""})
    publish(here, "other", {"1.0": "", "2.0": ""})


@pytest.mark.parametrize("place", ["overlays", pytest.param("no namespaces", marks=pytest.mark.slow)])
def test_a_chain_of_failures_ends_at_the_nearest_releases(here, place):
    here.through = PLACES[place]
    publish_aged_app(here)
    done = here.diagnose("python -c 'import app'", bad="here")
    changes = {each["name"]: each for cause in done.json["causes"] for each in cause["changes"]}
    releases = {name: (each["good"], each["first_bad"]) for name, each in changes.items()}
    assert releases == {"lib": ("2.0", "3.0"), "helper": ("1.1", "2.0")}
    assert "lib 4.0 is too new for app 1.0. It broke in 3.0" in done.err
    assert "Or upgrade app to 2.0" in done.err and "[1]" not in done.err
    assert "too new for app" in (here.folder.parent / "out/diagnosis/index.html").read_text()
    here.check_fix(done, "python -c 'import app'")


@pytest.mark.parametrize(("declared", "version", "is_outside"), [("lib<2", "1.0", False), ("lib==2.0", "3.0", True)])
def test_a_fix_stays_within_what_the_project_declares_if_it_can(here, declared, version, is_outside):
    publish(here, "lib", {"1.0": WORKS, "2.0": BROKEN, "3.0": WORKS}, "2.0")
    here.user.write("requirements.txt", declared)
    done = here.diagnose(GO)
    assert done.json["causes"][0]["changes"][0]["good"] == version
    assert ("within the project's requirements" in done.err) == is_outside
    # A ValueError does not show that the two do not fit.
    assert "is too" not in done.err and ("may only tolerate a mistake" in done.err) == (version == "1.0")


def test_a_mistake_of_the_users_gets_no_cause(here):
    publish(here, "lib", {"1.0": WORKS, "2.0": WORKS})
    here.user.write("repro.py", "import lib\n{}['host']")
    done = here.diagnose("python repro.py")
    assert (done.code, done.json["verdict"], done.json["causes"], done.json["fix"]) == (3, "not-found", [], None)
    assert "repro.py:2" in done.err and "Tried: " in done.err


def test_a_pass_that_skips_the_work_is_no_pass(here):
    publish(here, "lib", {"1.0": "", "2.0": WORKS})
    here.user.write("runner.py", RUNNER)
    done = here.diagnose("python runner.py")
    assert (done.json["verdict"], "only by running fewer tests" in done.err) == ("not-found", True)


def test_a_checkout_of_an_installed_package_is_not_hidden_and_a_stray_script_is(here):
    publish(here, "lib", {"1.0": f"{WORKS}\none = 1\ntwo = 2"})
    here.user.write("lib.py", f"version = '1.0'\n{BROKEN}\none = 1\ntwo = 2")
    assert here.diagnose(GO).json["verdict"] == "not-found"
    here.user.write("lib.py", "print('trying things out')")
    done = here.diagnose(GO)
    assert list_blamed(done) == [("file", str(here.project / "lib.py"))]
    here.check_fix(done, GO)


def test_no_name_is_guessed_and_no_strangers_release_is_tried(here):
    here.index.publish("unnamed", "1.0")
    here.index.publish("lib", "1.0", WORKS)
    here.install(here.bad, "lib", "2.0", "import unnamed")
    done = here.diagnose(GO)
    assert (done.json["verdict"], here.index.downloads()) == ("not-found", [])
    assert "unnamed" in done.json["leads"][0]["text"]
    here.user.write("requirements.txt", "unnamed")
    assert list_blamed(here.diagnose("python -c 'import lib'")) == [("pip", "unnamed")]


def test_a_variable_a_dotfile_and_a_plugin_together(here):
    (here.home / ".apprc").write_text("strict")
    entry_points = {"plug-1.0.dist-info/entry_points.txt": "[app]\nplug = plug\n"}
    here.install(here.bad, "plug", "1.0", "raise TypeError('no such hook')", **entry_points)
    script = """
        import importlib.metadata, os
        assert os.environ.get("APP_MODE") != "legacy", "no such backend"
        if os.path.exists(path := os.path.expanduser("~/.apprc")):
            raise ValueError(open(path).read())
        [point.load() for point in importlib.metadata.entry_points(group="app")]
    """
    here.user.write("repro.py", script)
    done = here.diagnose("python repro.py", APP_MODE="legacy")
    assert list_blamed(done) == [("env", "APP_MODE"), ("file", str(here.home / ".apprc")), ("pip", "plug")]
    here.check_fix(done, "python repro.py", APP_MODE="legacy")


def test_an_environment_that_was_not_activated(here):
    here.install(here.bad, "lib", "1.0", WORKS)
    other = f"{here.folder}/good/bin:/usr/bin:/bin"
    done = here.diagnose(GO, bad="here", PATH=other)
    assert (list_blamed(done), done.json["fix"], done.json["fix_tested"]) == (
        [("program", "python")],
        ". .venv/bin/activate",
        True,
    )


def test_a_limit_of_open_files(here):
    here.through = ["sh", "-c", 'ulimit -Sn 200; exec "$@"', "sh"]
    done = here.diagnose("python -c 'files = [open(\"/dev/null\") for _ in range(300)]'")
    assert (list_blamed(done), done.json["fix_tested"]) == ([("machine", "open_files")], True)


def test_a_command_that_passes_and_a_budget_that_runs_out(here):
    assert (done := here.diagnose("true")).json["verdict"] == "passes" and done.code == 1
    publish_aged_app(here)
    done = here.diagnose("sleep 0.2; python -c 'import app'", "--budget", "0.1s")
    assert (done.code, done.json["verdict"], done.json["causes"]) == (3, "inconclusive", [])
    assert "The budget of" in done.err


def test_a_published_matrix_gives_a_fix_that_no_inspection_would(here):
    matrix = """
        run: |
          test "$BACKEND" = plain || { echo "error: the fast backend is broken"; exit 1; }
        axes: {backend: {env: BACKEND, values: [fast, plain]}}
    """
    site = here.folder.parent / "site"
    here.user.run(matrix, "--out", site)
    command = 'test "$BACKEND" = plain || { echo "error: the fast backend is broken"; exit 1; }'
    done = here.diagnose(command, "--known", site)
    assert (done.json["fix"], done.json["fix_tested"]) == ("export BACKEND=plain", True)


@pytest.mark.parametrize("options", [["--bad", "list.txt"], ["--good-env", "A=1"], ["--good", ".venv", "--known", "x"]])
def test_options_that_do_not_fit_are_refused(here, options):
    here.user.write("list.txt", "lib==1.0")
    assert here.user("diagnose", *options, "--", "false").code == 2


def test_the_python_api(here):
    publish_aged_app(here)
    code = "from envdoctor import *; a = diagnose(['python', '-c', 'import app']); print(a.verdict, a.fix_tested)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=here.project, env=here.user.variables({}))
    assert printed.split() == [b"found", b"True"]


@pytest.mark.slow
def test_an_older_release_is_not_offered_as_an_upgrade(here):
    publish(here, "app", {"1.0": "", "2.0rc1": "from lib import old"}, requires=["lib"])
    publish(here, "lib", {"1.0": "old = 1", "2.0": ""})
    done = here.diagnose("python -c 'import app'")
    assert done.json["verdict"] == "found" and "Or upgrade" not in done.err
