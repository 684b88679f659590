import logging
import sys
import uuid

import pytest

from envdoctor.cli import machine
from envdoctor.cli.main import build_parser, main
from envdoctor.cli.progress import LineProgress, show_progress


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Call a function as the body of a command, and return what it printed on stderr."""
    logger = logging.getLogger("envdoctor")
    level = logger.level
    monkeypatch.setattr(logger, "handlers", logger.handlers)

    def run_command(body, *flags):
        monkeypatch.setattr(machine, "handle_engines", lambda args: body())
        main(["engines", *flags])
        return capsys.readouterr().err

    yield run_command
    logger.setLevel(level)


@pytest.mark.parametrize(
    "command",
    [
        "matrix run m.yaml",
        "matrix expand m.yaml",
        "matrix init repro.py",
        "matrix bisect m.yaml --axis n",
        "matrix shell m.yaml",
        "matrix replay reports/m",
        "check reports",
        "engines",
        "clean",
    ],
)
def test_every_command_that_runs_something_has_the_flag(command):
    assert build_parser().parse_args([*command.split(), "--verbose"]).verbose


def test_commands_are_shown_only_with_the_flag_and_without_credentials(run_command):
    def log_a_command():
        logging.getLogger("envdoctor.packages").debug("uv --index-url %s", "https://me:hunter22@index.test/simple")

    assert run_command(log_a_command) == ""
    assert run_command(log_a_command, "--verbose") == "uv --index-url https://index.test/simple\n"


def test_plain_lines_replace_the_live_display(run_command, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    is_plain = []

    def open_display():
        with show_progress() as listener:
            is_plain.append(type(listener) is LineProgress)

    run_command(open_display)
    run_command(open_display, "--verbose")
    assert is_plain == [False, True]


def test_a_real_run_shows_its_commands_but_not_the_index_password(user, index):
    name = f"lib{uuid.uuid4().hex[:8]}"
    index.publish(name, "1.0")
    index.login = "me:hunter22"
    matrix = f"python: 3.11\npip: {name}\nrun: python -c 'import {name}'"
    done = user.run(matrix, "--verbose", PIP_INDEX_URL=f"http://{index.login}@{index.address}/simple")
    assert done.cell["outcome"] == "pass"
    assert "pip install" in done.err and f"import {name}" in done.err
    assert "hunter22" not in done.err + done.out
