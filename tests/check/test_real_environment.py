"""Nothing made up: a measured matrix, a real virtual environment, its pip, and the report's page in Chromium."""

import json
import os
import subprocess
import sys
import venv

import pytest

MATRIX = """
name: jinja2-markupsafe
python: 3.11
run: python -c "import jinja2"
axes:
  jinja2: {pip: jinja2, values: [2.11.3, 3.0.3]}
  markupsafe: {pip: markupsafe, values: [2.0.1, 2.1.0]}
"""


@pytest.mark.slow
def test_a_broken_environment_is_fixed_by_the_command_that_it_is_given(tmp_path, browser):
    variables = {"ENVDOCTOR_CACHE": str(tmp_path / "cache"), **os.environ, "ENVDOCTOR_NO_DOWNLOAD": "1"}
    variables["PATH"] = f"{tmp_path}/mine/bin{os.pathsep}{variables['PATH']}"

    def shell(command, expected=0):
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == expected, done.stdout + done.stderr
        return done.stdout

    def on_the_page(verdict):
        page.fill("#paste", shell("python -m pip freeze"))
        return page.inner_text(f"#answer [data-verdict={verdict}]")

    envdoctor = f"'{sys.executable}' -m envdoctor"
    (tmp_path / "matrix.yaml").write_text(MATRIX)
    venv.create(tmp_path / "mine", symlinks=True, with_pip=True)
    shell(f"{envdoctor} matrix run matrix.yaml --engine local", expected=1)
    shell("python -m pip install jinja2==2.11.3 markupsafe==2.1.0")
    shell("python -c 'import jinja2'", expected=1)
    page = browser.new_page()
    page.goto((tmp_path / "reports/jinja2-markupsafe/index.html").as_uri())

    broken = json.loads(shell(f"{envdoctor} check reports/jinja2-markupsafe --json", expected=1))
    command = broken["fixes"][0]["command"]
    assert broken["cell"] == "jinja2=2.11.3,markupsafe=2.1.0"
    assert "cannot import name 'soft_unicode'" in broken["finding"]["summary"]
    shown = on_the_page("broken")
    assert broken["finding"]["text"] in shown
    assert command.removeprefix("python -m ") in shown

    shell(command)
    shell("python -c 'import jinja2'")
    assert "ok: This configuration passes." in shell(f"{envdoctor} check reports/jinja2-markupsafe")
    assert "This configuration passes." in on_the_page("ok")
