import json
import os
import platform
import sys
import venv

import packaging.markers
import pytest

from envdoctor.doctor.model import Question, compare_sides
from envdoctor.doctor.sides.read import read_sides
from envdoctor.errors import EnvdoctorError
from envdoctor.settings import Settings


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write two listings, unless they are names of sides, and read them."""
    monkeypatch.chdir(tmp_path)

    def read_pair(good, bad, engine="auto", **options):
        names = []
        for name, side in (("good.txt", good), ("bad.txt", bad)):
            if "\n" in side:
                (tmp_path / name).write_text(side)
            names.append(name if "\n" in side else side)
        return read_sides(Question(*names, "", **options), Settings(tmp_path / "cache"), engine)

    return read_pair


def compare(sides):
    return {difference.name: (difference.good, difference.bad) for difference in compare_sides(*sides)}


def make_environment(folder, **packages):
    """Make a venv with the records of packages. A package is a version, or a version and files of its record."""
    venv.create(folder, symlinks=True)
    site = folder / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"
    for name, package in packages.items():
        version, files = package if isinstance(package, tuple) else (package, {})
        record = site / f"{name}-{version}.dist-info"
        record.mkdir()
        for file, text in {"METADATA": f"Name: {name}\nVersion: {version}\n", **files}.items():
            (record / file).write_text(text)


def test_a_listing_takes_the_python_of_the_other_side(read):
    listing = "a==1 ; python_version < '3.10'\na==2 ; python_version >= '3.10'\n"
    good, bad = read(listing, "a==3\n", bad_python="3.9")
    assert (good.python, good.pip, bad.pip) == ("3.9", {"a": "1"}, {"a": "3"})


def test_a_conda_export_names_its_own_python(read):
    good, bad = read("dependencies:\n- python=3.9.1=h0\n- zlib=1.3=h1\n- pip:\n  - six==1.0\n", "six==1.0.0\n")
    assert (good.python, good.conda, good.conda_builds, bad.python) == (
        "3.9.1",
        {"zlib": "1.3"},
        {"zlib": "h1"},
        "3.9.1",
    )
    assert compare((good, bad)) == {}


def test_the_output_of_python_version_names_the_python(read):
    good, _ = read("$ python -V\nPython 3.9.1\n$ pip freeze\nsix==1\n", "six==2\n")
    assert (good.python, good.pip) == ("3.9.1", {"six": "1"})


def test_a_pipe_is_read_once(read):
    reader, writer = os.pipe()
    os.write(writer, "a==1\r\n".encode("utf-16"))
    os.close(writer)
    assert compare(read(f"/dev/fd/{reader}", "a==2\n")) == {"a": ("1", "2")}
    os.close(reader)


@pytest.mark.integration
@pytest.mark.parametrize("name", ["env", "env/bin/python"])
def test_a_venv_against_a_colleagues_freeze(read, tmp_path, name):
    editable = {"url": (tmp_path / "my app").as_uri(), "dir_info": {"editable": True}}
    from_git = {"url": "https://example.org/b.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (tmp_path / "my app").mkdir()
    make_environment(
        tmp_path / "env",
        pip="24.0",
        a="2",
        app=("1", {"direct_url.json": json.dumps(editable)}),
        b=("1", {"direct_url.json": json.dumps(from_git)}),
    )
    freeze = "a==1\nb @ git+https://example.org/b.git@abc\n-e git+https://example.org/app.git@def#egg=app\n"
    good, bad = read(freeze, name)
    assert compare((good, bad)) == {"a": ("1", "2")}
    assert good.editable == bad.editable == {"app": str(tmp_path / "my app")}
    assert (good.python, bad.interpreter) == (platform.python_version(), str(tmp_path / "env/bin/python"))


@pytest.mark.integration
def test_conda_packages_are_compared_with_a_freeze_as_pip_sees_them(read, tmp_path):
    make_environment(tmp_path / "env", numpy=("2.0", {"INSTALLER": "conda"}), six="1")
    (tmp_path / "env/conda-meta").mkdir()
    (tmp_path / "env/conda-meta/numpy-2.0-h0.json").write_text('{"name": "numpy", "version": "2.0", "build": "h0"}')
    assert compare(read("numpy==1.26\nsix==1\n", "env")) == {"numpy": ("1.26", "2.0")}
    _, bad = read("numpy=1.26=h0\n", "env")
    assert (bad.conda, bad.pip) == ({"numpy": "2.0"}, {"six": "1"})


def test_a_date_gives_the_packages_and_dependencies_of_that_day(read, index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    for name, version, year, requires in [
        ("app", "1", 2020, ["dropped"]),
        ("app", "2rc1", 2021, []),
        ("app", "2", 2023, ["new"]),
        ("dropped", "1", 2020, []),
        ("new", "1", 2023, []),
        ("pinned", "1", 2019, []),
        ("pinned", "2", 2020, []),
    ]:
        index.publish(name, version, requires=requires, uploaded=f"{year}-01-01T00:00:00Z")
    good, _ = read("2022-06-01", "app==2\nnew==1\npinned==1\nprivate==1\n")
    assert good.pip == {"app": "1", "dropped": "1", "pinned": "1", "private": "1"}
    assert "private" in good.notes[0]


def test_a_date_takes_what_uv_would_and_what_this_python_can_install(read, index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    old, new = "2020-01-01T00:00:00Z", "2023-01-01T00:00:00Z"
    for name, version, day in [("beta", "1b1", old), ("beta", "1b2", new), ("torch", "1", old), ("torch", "2", old)]:
        index.publish(name, version, uploaded=day)
    index.publish("pulled", "1", uploaded=old)
    index.publish("pulled", "2", uploaded=old, yanked=True)
    index.add("compiled", "compiled-1-cp27-cp27m-win32.whl", b"", uploaded=old)
    for version in ("2", "3"):
        index.publish("compiled", version, uploaded=new)
    good, _ = read("2022-06-01", "beta==1b2\ntorch==2+cpu\npulled==2\ncompiled==3\n")
    assert good.pip == {"beta": "1b1", "torch": "2+cpu", "pulled": "2", "compiled": "2"}
    assert "compiled 2" in good.notes[0]


def test_a_freeze_of_conda_packages_has_the_versions_of_its_wheels(read):
    line = "numpy @ file:///home/conda/feedstock_root/build_artifacts/numpy_1/work/dist/numpy-{}-cp311-none-any.whl#sha256=0\n"
    sides = read(line.format("1.26.4"), line.format("2.0.0"))
    assert (compare(sides), sides[0].unavailable) == ({"numpy": ("1.26.4", "2.0.0")}, {})


def test_two_locks_get_a_python_that_both_allow(read, tmp_path):
    lock = '[[package]]\nname = "a"\nversion = "1"\ngroups = ["main"]\n[metadata]\npython-versions = "{}"\n'
    assert [side.python for side in read(lock.format("^3.9"), lock.format(">=3.13"))] == ["3.13", "3.13"]
    (tmp_path / ".python-version").write_text("3.14\n")
    assert read(lock.format("^3.9"), lock.format(">=3.13"))[0].python == "3.14"


@pytest.mark.parametrize(("engine", "name"), [("docker", "linux"), ("local", "mac")])
def test_on_a_mac_markers_are_those_of_the_engine(read, monkeypatch, engine, name):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    mac = packaging.markers.default_environment() | {"sys_platform": "darwin", "platform_machine": "arm64"}
    monkeypatch.setattr(packaging.markers, "default_environment", mac.copy)
    listing = "linux==1; sys_platform == 'linux' and platform_machine == 'aarch64'\n"
    listing += "mac==1; sys_platform == 'darwin' and platform_machine == 'arm64'\n"
    assert read(listing, listing, engine=engine)[0].pip == {name: "1"}


@pytest.mark.integration
def test_an_environment_file_is_read_as_conda_reads_it(read):
    text = "channels: [{}]\ndependencies:\n- python=3.11\n- zlib=1.2\n"
    good, bad = read(text.format("pytorch, conda-forge"), text.format("acme"))
    assert good.conda["zlib"].startswith("1.2.1") and "libzlib" in good.conda
    assert "pytorch" in " ".join(good.notes) and "channel acme" in bad.unavailable["zlib"]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("a @ file:///croot/a_1/work\n", "a==1\n", "no version for a.*conda env export"),
        ("git:HEAD", "a==1\n", "needs a git repository"),
        ("git:", "a==1\n", "names no revision"),
        ("nowhere", "a==1\n", 'There is no "nowhere". A side is'),
        ("python:3.12", "a==1\n", "For an image, write image:python:3.12"),
        (".", "a==1\n", "not an environment"),
        ("flask>=2\n", "a==1\n", 'which version is installed for "flask>=2"'),
        ("It works for me.\n", "a==1\n", "lists no packages"),
        ("a==1\na==2\n", "a==1\n", "as both 1 and 2"),
        ("a==1\n", "2023-06-01", "Only --good can be a date"),
        ("01/02/2023", "a==1\n", "Write 2023-09-30"),
        ("2999-01-01", "a==1\n", "in the future"),
        ('{"envdoctor_snapshot": 2}\n', "a==1\n", "newer envdoctor"),
        ('{"envdoctor_snapshot": 1, "pip": {"--index-url": "1"}}\n', "a==1\n", "not a valid snapshot"),
        ('{"envdoctor_snapshot": 1, "pip": {"a"\n', "a==1\n", "not a valid snapshot"),
    ],
)
def test_a_bad_side_gets_a_clear_error(read, good, bad, message):
    with pytest.raises(EnvdoctorError, match=message) as raised:
        read(good, bad)
    assert raised.value.exit_code == 2


def test_a_snapshot_has_no_secret_and_reads_as_the_machine_did(user, read, tmp_path):
    origin = {"url": "https://me:hunter2@example.org/b-1.whl?token=hunter3"}
    make_environment(tmp_path / "env", a="1", b=("1", {"direct_url.json": json.dumps(origin)}))
    secrets = {"DB_URL": "postgres://app:hunter4@db/app", "API_KEY": "hunter5", "PIP_INDEX_URL": "https://hunter6@x/"}
    for name, threads in (("one.json", "1"), ("two.json", "2")):
        done = user(
            "snapshot", "--python", tmp_path / "env", "--out", tmp_path / name, OMP_NUM_THREADS=threads, **secrets
        )
        assert done.code == 0, done.err
    text = (tmp_path / "one.json").read_text()
    assert "hunter" not in text
    assert {"API_KEY", "DB_URL"} <= set(json.loads(text)["hidden_env"])
    good, bad = read("one.json", "two.json")
    assert compare((good, bad)) == {"OMP_NUM_THREADS": ("1", "2")}
    assert (good.pip, good.urls) == ({"a": "1", "b": "1"}, {"b": "https://example.org/b-1.whl"})
    assert good.machine["user"] == str(os.geteuid())


@pytest.mark.integration
def test_two_locks_prefer_the_projects_environment_to_a_large_one_that_is_active(read, tmp_path, monkeypatch):
    make_environment(tmp_path / ".venv", a="1")
    make_environment(tmp_path / "base", a="1", b="1", c="1")
    monkeypatch.setenv("PATH", str(tmp_path / "base/bin"))
    lock = '[[package]]\nname = "a"\nversion = "{}"\ngroups = ["main"]\n[metadata]\n'
    (tmp_path / "poetry.lock").write_text(lock.format(2))
    good, bad = read(lock.format(1), "poetry.lock")
    assert (bad.interpreter, compare((good, bad))) == (str(tmp_path / ".venv/bin/python"), {"a": ("1", "2")})
