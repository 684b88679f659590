import logging

from envdoctor.engines.supervisor_client import send_request
from envdoctor.packages.programs import log_operation

REQUEST = {
    "steps": [{"script": "uv pip install https://user:hunter2@example.org/a.whl"}, {"script": "echo 100%s"}],
    "env": {"APT_LOGINS": "password swordfish"},
}


def send():
    send_request(REQUEST, lambda data: None, [b'{"steps": []}'])


def test_every_script_is_logged_without_credentials_or_variables(caplog):
    caplog.set_level(logging.DEBUG, "envdoctor")
    send()
    assert caplog.messages == [
        "Running script:\n    uv pip install https://example.org/a.whl",
        "Running script:\n    echo 100%s",
    ]


def test_an_operation_is_logged_without_credentials(caplog):
    caplog.set_level(logging.DEBUG, "envdoctor")
    log_operation("build: ADD https://user:hunter2@example.org/a /a")
    assert caplog.messages == ["build: ADD https://example.org/a /a"]


def test_nothing_is_logged_by_default(caplog):
    caplog.set_level(logging.INFO, "envdoctor")
    send()
    log_operation("pull debian")
    assert caplog.messages == []
