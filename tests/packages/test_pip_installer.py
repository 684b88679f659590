import shlex

import pytest

from envdoctor.matrix.recipe import EnvironmentSpec, Requirements
from envdoctor.packages.pip.installer import PipInstaller, PipResolution
from envdoctor.privacy import redaction
from envdoctor.privacy.redaction import remove_credentials

PRIVATE = "a @ https://ann:first-secret@files.test/a-1-py3-none-any.whl"


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_replacements", {})


def list_installed(named, pins):
    installer = PipInstaller(EnvironmentSpec(pip=Requirements(named=named)), "", {})
    [command] = installer.commands(PipResolution(pins=tuple(map(remove_credentials, pins))), layered=False).values()
    return shlex.split(command.script)[-len(pins) :]


@pytest.mark.parametrize("server", ["files.test.other.test", "files.test:8443", "bob:second-secret@files.test"])
def test_each_url_gets_back_only_its_own_login(server):
    named = (PRIVATE, f"b @ https://{server}/b-1-py3-none-any.whl")
    assert list_installed(named, named) == list(named)


def test_a_dependency_on_the_same_server_gets_the_login():
    dependency = "b @ https://ann:first-secret@files.test/b-1-py3-none-any.whl"
    assert list_installed((PRIVATE,), (PRIVATE, dependency)) == [PRIVATE, dependency]
