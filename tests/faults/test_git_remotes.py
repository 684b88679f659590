"""Git sources, from git's own HTTP server on loopback."""

import shutil

import pytest

from tests.support.company import commit, serve_git

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def remotes(tmp_path, index):
    index.fault = lambda path: lambda handler: serve_git(handler, tmp_path / "git")
    return tmp_path / "git"


@pytest.mark.parametrize("engine", ["user", pytest.param("docker_user", marks=pytest.mark.slow)])
def test_submodules_can_be_left_out(request, engine, index, remotes):
    old = commit(remotes / "part", {"state": f"old {remotes}"})
    commit(remotes / "part", {"state": "new"})
    modules = '[submodule "part"]\npath = part\nurl = ../{}\n'
    working = commit(remotes / "code", {".gitmodules": modules.format("part")}, {"part": old})
    broken = commit(remotes / "code", {".gitmodules": modules.format("gone")})
    matrix = f"""
        axes:
          commit: {{values: {{working: {{vars: {{id: "{working}"}}}}, broken: {{vars: {{id: "{broken[:12]}"}}}}}}}}
          wanted: [true, false]
        sources:
          code: {{git: 'http://{index.address}/git/code', ref: "{{{{ id }}}}", submodules: "{{{{ wanted }}}}"}}
        run: grep old $ENVDOCTOR_SOURCES/code/part/state
    """
    done = request.getfixturevalue(engine).run(matrix, ENVDOCTOR_NO_DOWNLOAD=None)
    assert list(done.outcomes.values()) == ["pass", "fail", "unavailable", "fail"], done.out
    assert "submodules: false" in list(done.cells.values())[2]["summary"]


@pytest.mark.slow
def test_commits_are_discovered(user, index, remotes):
    commits = [commit(remotes / "code", {"number": str(number)}) for number in range(2)]
    user.write("m.yaml", f"run: x\naxes: {{commit: {{discover: {{git: 'http://{index.address}/git/code'}}}}}}")
    listing = user("matrix", "expand", "m.yaml", "--refresh", ENVDOCTOR_NO_DOWNLOAD=None).out
    assert all(name[:10] in listing for name in commits), listing


def test_a_remote_that_asks_for_a_password(user, index):
    index.fault = lambda path: (401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")
    matrix = f"sources: {{code: {{git: 'http://{index.address}/code', ref: v1}}}}\nrun: 'true'"
    cell = user.run(matrix, timeout=60, ENVDOCTOR_NO_DOWNLOAD=None, GIT_ASKPASS="", HOME=user.folder).cell
    assert (cell["outcome"], "credential helper" in cell["summary"]) == ("unavailable", True)
