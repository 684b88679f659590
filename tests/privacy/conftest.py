import pytest

from envdoctor.privacy import redaction


@pytest.fixture(autouse=True)
def no_registered_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_replacements", {})
    monkeypatch.setattr(redaction, "_revealed", set())
