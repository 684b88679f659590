import pytest

from tests.results.console import Console


@pytest.fixture
def console(tmp_path, monkeypatch, capfd):
    return Console(tmp_path, monkeypatch, capfd)
