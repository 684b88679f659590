import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from envdoctor.errors import SetupError
from envdoctor.outcome import Outcome
from envdoctor.packages.pip.uv_output import read_planned_pins
from tests.support.index import wheel


def plan(*changes):
    return json.dumps({"changes": [{"action": "installed"} | change for change in changes]}, indent=2)


def test_the_installed_uv_gives_versions_and_urls(tmp_path):
    for name, content in (wheel("Top_Level", "1.0", requires=["below"]), wheel("below", "2.0+cpu")):
        (tmp_path / name).write_bytes(content)
    top = tmp_path / "Top_Level-1.0-py3-none-any.whl"
    command = [find_uv_bin(), "pip", "install", "--dry-run", "--output-format=json", "--no-config", "--no-cache"]
    command += ["--no-index", "--find-links", tmp_path, "--python", sys.executable, top]
    output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert read_planned_pins(output, has_urls=True) == ["below==2.0+cpu", f"top-level @ {top.as_uri()}"]


def test_pins_from_an_index_do_not_depend_on_the_wording():
    changes = plan({"name": "a", "version": "1", "action": "uninstalled"}, {"name": "a", "version": "2"})
    assert read_planned_pins(f"Will add a (2)\n{changes}\nwarning: late\n", has_urls=False) == ["a==2"]
    assert read_planned_pins(plan(), has_urls=False) == []


@pytest.mark.parametrize(
    ("output", "has_urls"),
    [
        ("", False),
        (" + a==1\n", False),
        ('{"packages": [{"name": "a", "version": "1"}]}', False),
        (plan({"name": "a", "version": "1"})[:-5], False),
        (plan({"name": "a", "version": "1", "action": "added"}), False),
        (plan({"name": "a"}), False),
        ("Will add a from https://host/a-1-py3-none-any.whl\n" + plan({"name": "a", "version": "1"}), True),
    ],
)
def test_output_that_cannot_be_read_is_an_error(output, has_urls):
    with pytest.raises(SetupError, match="cannot be read") as raised:
        read_planned_pins(output, has_urls=has_urls)
    assert raised.value.outcome is Outcome.ERROR
