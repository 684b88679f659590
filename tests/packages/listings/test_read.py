import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.listings.model import ListedPackage, Target
from envdoctor.packages.listings.read import read_listing

SAMPLES = Path(__file__).parent / "samples"
LINUX_311 = {"python_version": "3.11", "python_full_version": "3.11.4", "sys_platform": "linux"}
WINDOWS_39 = {"python_version": "3.9", "python_full_version": "3.9.1", "sys_platform": "win32"}

PIP_FORMS = {
    "freeze": "# a comment\n--index-url https://example.org\nJinja2==2.11.3  # via x\nMarkupSafe==2.1.5\n",
    "hashes": "jinja2[i18n]==2.11.3 \\\n    --hash=sha256:00\nmarkupsafe==2.1.5 ; os_name != 'x' \\\n --hash=sha256:1",
    "columns": "$ pip list\nPackage    Version\n---------- -------\nJinja2     2.11.3\nMarkupSafe 2.1.5\n\n[notice] x",
    "pip log": "Collecting jinja2\nSuccessfully installed Jinja2-2.11.3 MarkupSafe-2.1.5\n",
    "pip log in a used venv": "Requirement already satisfied: MarkupSafe>=0.23 in /v (from jinja2) (2.1.5)\n"
    "Successfully installed Jinja2-2.11.3\n",
    "uv log": "Installed 2 packages in 3ms\n + jinja2==2.11.3\n + markupsafe==2.1.5\n",
    "poetry show": "jinja2         2.11.3 A very fast template engine.\nmarkupsafe     2.1.5  Safely add strings\n"
    "pytest     (!) 8.0.0  pytest: simple powerful testing\n",
    "json": 'WARNING: x\n[{"name": "Jinja2", "version": "2.11.3"}, {"name": "MarkupSafe", "version": "2.1.5"}]\nmore',
}
CONDA_FORMS = {
    "list": "# Name Version Build Channel\npython    3.11.4  h1_0_cpython  conda-forge\nsix    1.16.0  pypi_0  pypi\n",
    "list --json": '{"packages": [{"build_string": "h1_0_cpython", "name": "python", "version": "3.11.4"},'
    '{"build_string": "pypi_0", "name": "six", "version": "1.16.0"}]}',
    "list --export": "# platform: linux-64\npython=3.11.4=h1_0_cpython\nsix=1.16.0=pypi_0\n",
    "env export": "name: x\ndependencies:\n  - python=3.11.4=h1_0_cpython\n  - pip:\n      - six==1.16.0\nprefix: /x\n",
}
REGISTRY = '{ registry = "https://pypi.org/simple" }'


def write_uv_packages(*releases):
    text = ""
    for name, version in map(str.split, releases):
        wheel = f"https://example.org/{name}-{version}-py3-none-any.whl"
        text += f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {REGISTRY}\n'
        text += f'wheels = [{{ url = "{wheel}", hash = "sha256:{"0" * 64}" }}]\n'
    return text


UNIVERSAL = {
    "freeze": "numpy==2.0.2 ; python_version < '3.10'\nnumpy==2.2.0 ; python_version >= '3.10'\n"
    "colorama==0.4.6 ; sys_platform == 'win32'\n",
    "uv": """version = 1
requires-python = ">=3.9"
[[package]]
name = "app"
version = "1"
source = { virtual = "." }
dependencies = [
    { name = "numpy", version = "2.0.2", source = PYPI, marker = "python_full_version < '3.10'" },
    { name = "numpy", version = "2.2.0", source = PYPI, marker = "python_full_version >= '3.10'" },
]
[package.dev-dependencies]
dev = [{ name = "colorama", marker = "sys_platform == 'win32'" }]
""".replace("PYPI", REGISTRY)
    + write_uv_packages("colorama 0.4.6", "numpy 2.0.2", "numpy 2.2.0"),
    "poetry 1": """[[package]]
name = "app"
version = "1"
python-versions = "*"
[package.dependencies]
colorama = {version = "*", markers = "sys_platform == \\"win32\\""}
numpy = [{version = ">=2.1", python = "^3.10"}, {version = "<2.1", python = "<3.10"}]
[[package]]
name = "colorama"
version = "0.4.6"
python-versions = "!=3.0.*,>=2.7"
[[package]]
name = "numpy"
version = "2.0.2"
python-versions = ">=3.9"
[[package]]
name = "numpy"
version = "2.2.0"
python-versions = ">=3.10"
[metadata]
""",
    "pdm": """[metadata]
lock_version = "4.4"
[[package]]
name = "app"
version = "1"
dependencies = [
    "colorama; sys_platform == 'win32'", "numpy>=2.1; python_version > '3.9'", "numpy<2.1; python_version < '3.10'"
]
[[package]]
name = "colorama"
version = "0.4.6"
[[package]]
name = "numpy"
version = "2.0.2"
[[package]]
name = "numpy"
version = "2.2.0"
""",
    "poetry": """[[package]]
name = "colorama"
version = "0.4.6"
groups = ["dev"]
markers = {dev = "sys_platform == 'win32'"}
[[package]]
name = "numpy"
version = "2.0.2"
markers = "python_version < '3.10'"
[[package]]
name = "numpy"
version = "2.2.0"
markers = "python_version >= '3.10'"
[metadata]
""",
}


def read_versions(text, values=None, **more):
    return sorted((package.name, package.version) for package in read_listing(text, Target(values, **more)).packages)


@pytest.mark.parametrize("form", PIP_FORMS)
def test_pip_listings(form):
    assert read_versions(PIP_FORMS[form]) == [("jinja2", "2.11.3"), ("markupsafe", "2.1.5")]
    assert read_listing(PIP_FORMS[form]).unpinned == []


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock", "pylock.toml", "Pipfile.lock", "pip-list.json"])
def test_files_that_the_tools_wrote(name):
    versions = dict(read_versions((SAMPLES / name).read_text(), LINUX_311))
    assert (versions["jinja2"], versions["markupsafe"]) == ("2.11.3", "2.1.5")


@pytest.mark.parametrize("form", CONDA_FORMS)
def test_conda_listings_tell_conda_from_pip(form):
    assert [replace(package, indexes=()) for package in read_listing(CONDA_FORMS[form]).packages] == [
        ListedPackage("conda", "python", "3.11.4", build="h1_0_cpython"),
        ListedPackage("pip", "six", "1.16.0"),
    ]


@pytest.mark.parametrize("form", UNIVERSAL)
def test_a_universal_lock_is_read_for_one_python_and_platform(form):
    app = [("app", "1")] * (form in ("poetry 1", "pdm"))
    assert read_versions(UNIVERSAL[form], LINUX_311) == [*app, ("numpy", "2.2.0")]
    assert read_versions(UNIVERSAL[form], WINDOWS_39) == [*app, ("colorama", "0.4.6"), ("numpy", "2.0.2")]
    assert read_versions(UNIVERSAL[form])[-2:] == [("numpy", "2.0.2"), ("numpy", "2.2.0")]


def test_editable_projects_and_urls():
    text = "# Editable install with no version control (My_App==0.1)\n-e /src/app\n"
    text += "-e git+https://example.org/a.git@abc#egg=a\nb @ https://example.org/b.zip#sha256=00\n"
    assert read_listing(text).packages == [
        ListedPackage("pip", "my-app", "0.1", "/src/app", editable=True),
        ListedPackage("pip", "a", None, "git+https://example.org/a.git@abc#egg=a", editable=True),
        ListedPackage("pip", "b", None, "https://example.org/b.zip#sha256=00"),
    ]


def test_a_conda_row_needs_no_channel_and_a_file_may_be_in_a_code_fence():
    text = "```\n# Name   Version   Build  Channel\nblas     1.0       mkl\n```\n"
    assert read_listing(text).packages == [ListedPackage("conda", "blas", "1.0", build="mkl")]
    assert read_versions("```yaml\ndependencies:\n- blas=1.0\n```") == [("blas", "1.0")]


def test_lines_without_a_version_are_reported():
    lines = ["flask>=2", "six", "idna==3.*", "-r base.txt", "rich==1.0 oops"]
    assert read_listing("\n".join(lines)).unpinned == lines


@pytest.mark.parametrize(
    "text",
    [
        '[[package]]\nname = "a',
        "[[package]]\nx = 1",
        '[{"name": "a"}]',
        "[[packages]]",
        '[{"name": "", "version": "1"}]',
    ],
)
def test_a_broken_lock_is_a_clear_error(text):
    with pytest.raises(EnvdoctorError, match="listing or lock file"):
        read_listing(text)


def test_rival_extras_are_chosen_as_uv_sync_would_or_as_the_environment_has_them():
    lock = f"""version = 1
requires-python = ">=3.9"
conflicts = [[{{ package = "app", extra = "cpu" }}, {{ package = "app", extra = "gpu" }}]]
[[package]]
name = "app"
version = "1"
source = {{ virtual = "." }}
dependencies = [{{ name = "six" }}]
[package.optional-dependencies]
cpu = [{{ name = "torch", version = "2.6.0+cpu", source = {REGISTRY} }}]
gpu = [{{ name = "torch", version = "2.6.0+cu124", source = {REGISTRY} }}]
[package.dev-dependencies]
docs = [{{ name = "sphinx" }}]
""" + write_uv_packages("six 1.0", "sphinx 8.0", "torch 2.6.0+cpu", "torch 2.6.0+cu124")
    assert dict(read_versions(lock, LINUX_311)) == {"six": "1.0", "sphinx": "8.0"}
    assert dict(read_versions(lock, LINUX_311, installed={"six": "1.0"})) == {"six": "1.0"}
    for label in ("cpu", "cu124"):
        versions = dict(read_versions(lock, LINUX_311, installed={"torch": f"2.5.1+{label}"}))
        assert versions == {"six": "1.0", "torch": f"2.6.0+{label}"}
    project = {"tool": {"uv": {"default-groups": ["docs"]}}}
    assert "sphinx" in dict(read_versions(lock, LINUX_311, installed={}, project=project))


def test_poetrys_extras_and_optional_groups_count_only_if_they_are_installed():
    rows = [("six", "main", "false"), ("sphinx", "docs", "false"), ("orjson", "main", "true")]
    lock = "".join(f'[[package]]\nname = "{n}"\nversion = "1"\ngroups = ["{g}"]\noptional = {o}\n' for n, g, o in rows)
    project = {"tool": {"poetry": {"group": {"docs": {"optional": True}}}}}
    versions = read_versions(f"{lock}[metadata]", LINUX_311, installed={"orjson": "0.9"}, project=project)
    assert versions == [("orjson", "1"), ("six", "1")]


def test_a_pipfile_lock_may_have_groups_in_markers_and_a_package_twice():
    develop = {"six": {"version": "==2", "markers": "('dev' in dependency_groups) and (python_version >= '3.7')"}}
    lock = json.dumps({"_meta": {}, "default": {"six": {"version": "==1"}}, "develop": develop})
    assert read_versions(lock, LINUX_311) == [("six", "2")]


def test_uvs_log_may_have_a_local_project():
    log = "Installed 2 packages in 1ms\n + app==0.1.0 (from file:///src/app)\n - six==1.0\n + six==1.1\n"
    assert read_listing(log).packages == [
        ListedPackage("pip", "app", "0.1.0", "file:///src/app", editable=True),
        ListedPackage("pip", "six", "1.1"),
    ]


@pytest.mark.parametrize(("system", "machine", "version"), [("linux", "x86_64", "1.3"), ("darwin", "arm64", "1.2")])
def test_a_pixi_lock_is_read_for_one_platform(system, machine, version):
    linux, mac = (
        f"https://conda.anaconda.org/conda-forge/{each}-h0_0.conda"
        for each in ("linux-64/zlib-1.3", "osx-arm64/zlib-1.2")
    )
    wheel = "https://files.pythonhosted.org/packages/six-1.16.0-py3-none-any.whl"
    lock = f"""version: 6
environments:
  default:
    channels: [{{url: "https://conda.anaconda.org/conda-forge/"}}]
    indexes: ["https://pypi.org/simple"]
    packages:
      linux-64: [{{conda: "{linux}"}}, {{pypi: "{wheel}"}}]
      osx-arm64: [{{conda: "{mac}"}}, {{pypi: "{wheel}"}}]
packages:
- conda: {linux}
- conda: {mac}
- {{pypi: "{wheel}", name: six, version: 1.16.0}}
"""
    listing = read_listing(lock, Target({"sys_platform": system, "platform_machine": machine}))
    found = [(each.kind, each.name, each.version, each.source) for each in listing.packages]
    assert (listing.tool, found) == ("pixi", [("conda", "zlib", version, None), ("pip", "six", "1.16.0", None)])


def test_npm_is_named_as_not_supported():
    with pytest.raises(EnvdoctorError, match="npm is not supported"):
        read_listing('{"name": "app", "lockfileVersion": 3, "packages": {"": {"name": "app"}}}')


def test_prose_is_not_taken_for_poetrys_table():
    assert read_versions("Python 3.11 is what I use\nand 2 more things fail\nsix==1\n") == [("six", "1")]
