"""`matrix init .` gives each test tool the source that the project gives it."""

import pytest
import yaml

from envdoctor.starter.write import write_starter

UV = '[project]\nname = "app"\n[dependency-groups]\ntest = ["acme[x]"]\n'
POETRY = '[tool.poetry]\nname = "app"\n[tool.poetry.group.test.dependencies]\n'
INDEX = 'name = "own"\nurl = "https://me:hunter22@pypi.acme.example/simple"\n'
OPTION = "--index https://pypi.acme.example/simple"


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        (UV + '[tool.uv.sources]\nacme = {path = "libs/a"}', ["./libs/a[x]"]),
        (UV + '[tool.uv]\nworkspace.members = ["libs/*"]\nsources.acme.workspace = true', ["./libs/a[x]"]),
        (UV + '[tool.uv.sources]\nacme = {git = "https://x.org/a", tag = "v1"}', ["acme[x] @ git+https://x.org/a@v1"]),
        (UV + f'[tool.uv.sources]\nacme.index = "own"\n[[tool.uv.index]]\n{INDEX}explicit = true', [OPTION, "acme[x]"]),
        (UV + f"[[tool.uv.index]]\n{INDEX}", [OPTION, "acme[x]"]),
        (UV + f"[[tool.pdm.source]]\n{INDEX}", [OPTION, "acme[x]"]),
        (UV + '[tool.uv.sources]\nacme = [{path = "libs/a", marker = "os_name == \'nt\'"}]', []),
        (POETRY + 'acme = {path = "libs/a", develop = true}', ["./libs/a"]),
        (POETRY + 'acme = {git = "git@x.org:a.git", branch = "b"}', ["acme @ git+ssh://git@x.org/a.git@b"]),
        (POETRY + f'acme.source = "own"\n[[tool.poetry.source]]\n{INDEX}priority = "explicit"', [OPTION, "acme"]),
    ],
)
def test_a_tool_keeps_its_source(tmp_path, project, expected):
    (tmp_path / "libs/a").mkdir(parents=True)
    (tmp_path / "libs/a/pyproject.toml").write_text('[project]\nname = "acme"')
    (tmp_path / "pyproject.toml").write_text(project)
    (tmp_path / "test_app.py").touch()
    assert yaml.safe_load(write_starter(tmp_path).read_text())["pip"] == [".", *expected, "pytest"]
