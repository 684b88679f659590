"""Each kind of listing gives a package its own source, or marks it as not to be had."""

import json

import pytest

from tests.doctor.sides.test_read import read  # noqa: F401 (a fixture)

PRIVATE = "https://pypi.acme.example/simple"
ACME = '[[package]]\nname = "acme"\nversion = "1"\n'
PDM = '[metadata]\nlock_version = "4.5.1"\n'
POETRY = '[metadata]\nlock-version = "2.1"\n'
PYLOCK = 'lock-version = "1.0"\ncreated-by = "pip"\n[[packages]]\nname = "acme"\nversion = "1"\n'
WHEEL = '{url = "https://pypi.acme.example/f/acme-1-py3-none-any.whl", hashes = {sha256 = "00"}}'
PIPFILE = {"_meta": {"sources": [{"name": "a", "url": PRIVATE}]}, "default": {"acme": {"version": "==1", "index": "a"}}}


@pytest.fixture
def sides(read, monkeypatch):  # noqa: F811
    for name in ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setattr("envdoctor.packages.pip.index._lacks_project", lambda *_: False)
    return read


@pytest.mark.parametrize(
    "listing",
    [
        f"--index-url {PRIVATE}\nacme==1\n",
        f"acme==1\n-i{PRIVATE}\n",
        f"--extra-index-url={PRIVATE}\nacme==1\n",
        f"--no-index\n-f {PRIVATE}\nacme==1\n",
        f"Looking in indexes: https://pypi.org/simple, {PRIVATE}\nSuccessfully installed acme-1\n",
        f'{ACME}source = {{registry = "{PRIVATE}"}}\n',
        f'{ACME}source = {{type = "legacy", url = "{PRIVATE}"}}\n{POETRY}',
        f"{PDM}{ACME}files = [{WHEEL}]\n",
        f'{PYLOCK}index = "{PRIVATE}"\nwheels = [{WHEEL}]\n',
        f"{PYLOCK}wheels = [{WHEEL}]\n",
        json.dumps(PIPFILE) + "\n",
    ],
)
def test_a_private_index_counts_for_both_sides(sides, listing):
    for side in sides("acme==2\n", listing):
        assert "pypi.acme.example" in side.unavailable["acme"]


def test_pdm_has_its_indexes_in_the_project(sides, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f'[[tool.pdm.source]]\nname = "a"\nurl = "{PRIVATE}"\n')
    assert PRIVATE in sides("acme==2\n", PDM + ACME)[1].unavailable["acme"]


@pytest.mark.parametrize(
    ("keys", "source"),
    [
        ('path = "./libs/acme"', "{folder}/libs/acme"),
        ('url = "file:///${PROJECT_ROOT}/libs/acme"', "{folder}/libs/acme"),
        ('git = "git@example.org:a/b.git"\nref = "main"\nrevision = "abc"', "git+ssh://git@example.org/a/b.git@abc"),
        ('url = "https://example.org/acme-1.zip"', "https://example.org/acme-1.zip"),
    ],
)
def test_pdm_keeps_paths_and_urls(sides, tmp_path, keys, source):
    (tmp_path / "libs/acme").mkdir(parents=True)
    _, bad = sides("other==1\n", f"{PDM}{ACME}{keys}\n")
    assert (bad.urls, bad.unavailable) == ({"acme": source.format(folder=tmp_path)}, {})


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("other==1\n", f'{ACME}source = {{type = "directory", url = "../gone"}}\n{POETRY}'),
        ("acme @ git+https://example.org/acme@abc\n", "Package Version\nacme 1\n"),
        ("-e /gone/acme\n", "acme==1\n"),
        ("other=1=h0\n", "# Name Version Build Channel\nacme 1 h0 acme-internal\n"),
        ("other=1=h0\n", "@EXPLICIT\nhttps://conda.example.org/acme/linux-64/acme-1-h0.conda\n"),
    ],
)
def test_a_name_alone_is_not_asked_of_the_default_index(sides, good, bad):
    assert list(sides(good, bad)[1].unavailable) == ["acme"]


@pytest.mark.parametrize("channel", ["conda-forge", "pkgs/main", "defaults", ""])
def test_conda_forge_stands_for_the_main_channels(sides, channel):
    assert sides("a=1=h0\n", f"# Name Version Build Channel\na 2 h0 {channel}\n")[1].unavailable == {}


def test_the_project_of_this_folder_is_no_release(sides, tmp_path):
    (tmp_path / "setup.cfg").write_text("[metadata]\nname = Acme\n")
    for side in sides("acme==1\na==1\n", "acme==1\na==2\n"):
        assert (list(side.pip), side.editable) == (["a"], {"acme": str(tmp_path)})


def test_the_project_of_this_folder_names_a_packages_index(sides, tmp_path):
    index = f'[[tool.uv.index]]\nname = "a"\nurl = "{PRIVATE}"\nexplicit = true\n'
    (tmp_path / "pyproject.toml").write_text(f'[tool.uv.sources]\nacme = {{index = "a"}}\n{index}')
    assert list(sides("acme==1\nb==1\n", "acme==2\nb==1\n")[1].unavailable) == ["acme"]


@pytest.mark.parametrize("folder", ["/home/runner/work/app/dist", "/home/circleci/dist", "/ci/dist", "/tmp/build/dist"])
def test_a_wheel_from_a_ci_job_is_not_taken_for_condas(sides, folder):
    _, bad = sides("other==1\n", f"acme @ file://{folder}/acme-1-py3-none-any.whl\n")
    assert list(bad.unavailable) == ["acme"]
