"""A project whose build asks git is installed as it is in its checkout."""

import subprocess

import pytest
from uv import find_uv_bin

from tests.nightly.github import git

pytestmark = pytest.mark.slow

BACKENDS = {
    "setuptools-scm": (
        ["setuptools", "setuptools-scm"],
        "setuptools.build_meta",
        'setuptools_scm.version_file = "lib/_version.py"\nsetuptools.packages = ["lib"]',
    ),
    "hatch-vcs": (["hatchling", "hatch-vcs"], "hatchling.build", 'hatch.version.source = "vcs"'),
    "pdm": (["pdm-backend"], "pdm.backend", 'pdm.version.source = "scm"'),
    "uv-dynamic-versioning": (
        ["hatchling", "uv-dynamic-versioning"],
        "hatchling.build",
        'hatch.version.source = "uv-dynamic-versioning"',
    ),
}
SHOW = "import importlib.metadata as m; print(m.version('lib'), 'lib/data.txt' in map(str, m.files('lib')))"


def write_checkout(user, backend):
    """Return what a plain install of the new checkout shows."""
    requires, module, settings = BACKENDS[backend]
    build = f"build-system = {{requires = {requires}, build-backend = '{module}'}}"
    user.write("pyproject.toml", f"{build}\nproject = {{name = 'lib', dynamic = ['version']}}\n[tool]\n{settings}")
    user.write(".gitignore", "/*\n!/lib\n!/pyproject.toml\n_version.py\n")
    user.write("lib/__init__.py", "from . import _version" if "version_file" in settings else "")
    user.write("lib/data.txt", "")
    for command in ("init", "add .", "commit -m one", "tag v1.2.0", "commit --allow-empty -m two", "clone . plain"):
        git(user.folder, *command.split())
    plain = [find_uv_bin(), "run", "--isolated", "--no-project", "--with", "./plain", "python", "-I", "-c", SHOW]
    shown = subprocess.run(plain, cwd=user.folder, capture_output=True, text=True, check=True).stdout
    assert shown.startswith("1.2.") and shown.endswith(" True\n")
    subprocess.run(["rm", "-rf", user.folder / "plain"], check=True)
    return shown


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_first_matrix_has_the_version_and_the_files(anywhere, backend):
    shown = write_checkout(anywhere, backend)
    test = f"import lib\ndef test(capsys):\n    {SHOW}\n    assert capsys.readouterr().out == {shown!r}"
    anywhere.write("test_lib.py", test)
    assert anywhere("matrix", "init", ".").code == 0
    done = anywhere("matrix", "run", "--engine", anywhere.engine, "--json", "--only", "resolution=highest")
    assert done.cell["outcome"] == "pass", done.cell["summary"]


def test_git_works_where_the_libraries_of_python_are_hidden(docker_user):
    shown = write_checkout(docker_user, "setuptools-scm")
    done = docker_user.run(f'base: debian:bookworm-slim\npip: .\nrun: |\n  python -c "{SHOW}"')
    assert shown in docker_user.log(done.cell)


def test_a_new_tag_is_built_and_an_export_has_the_version_but_no_history(user):
    write_checkout(user, "pdm")
    matrix = f'pip: .\nrun: |\n  python -c "{SHOW}"; exit 1\nrepeat: 1'
    assert user.run(matrix).cell["lock"]["pip"]["lib"].startswith("1.2.1.dev1")
    git(user.folder, "tag", "v2.0.0")
    assert user.run(matrix).cell["lock"]["pip"]["lib"] == "2.0.0"
    assert user("matrix", "replay", "reports", "--engine", "local").code == 0
    assert user("matrix", "export", "reports", "--out", "out").code == 0
    assert "PDM_BUILD_SCM_VERSION=2.0.0" in (user.folder / "out/run.sh").read_text()
    assert not list((user.folder / "out").rglob("pack"))


def test_a_rebuilt_side_has_the_projects_version(anywhere):
    version = write_checkout(anywhere, "hatch-vcs").split()[0]
    version = "0" if anywhere.engine == "docker" else version  # the image has no git
    for end, six in (("good", "1.16.0"), ("bad", "1.17.0")):
        anywhere.write(f"{end}.txt", f"-e .\nsix=={six}\n")
    check = f"import importlib.metadata as m; assert m.version('lib') == '{version}' and m.version('six') < '1.17'"
    sides = ["--good", "good.txt", "--bad", "bad.txt", "--engine", anywhere.engine]
    assert (done := anywhere("diagnose", *sides, "--", "python", "-c", check)).code == 0, done.out
