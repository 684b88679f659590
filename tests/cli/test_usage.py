"""Defaults, and mistakes on the command line."""

from importlib import import_module
from pathlib import Path

import pytest

from envdoctor.cli.commands import build_parser
from envdoctor.cli.main import main


def list_commands(parser):
    """The parser of each command, by its words."""
    if not parser._subparsers:
        return {parser.prog.removeprefix("envdoctor "): parser}
    return {words: each for group in parser.commands.choices.values() for words, each in list_commands(group).items()}


COMMANDS = list_commands(build_parser())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("diagnose --good a --bad b pytest -x", "pytest -x. Put the command to run after --.\n"),
        ("matrix shell m.yaml a=1 python -V", "python -V. Put the command to run after --.\n"),
        ("diagnose --good a --bad b --job 1 -- pytest", "--job 1\n"),
        ("report build site more", "more\n"),
    ],
)
def test_extra_words_get_the_commands_own_usage(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    printed = capsys.readouterr().err
    assert printed.startswith(f"usage: envdoctor {line.split()[0]}")
    assert printed.endswith(f"unrecognized arguments: {message}")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    printed = capsys.readouterr().out
    assert any(f"{start}envdoctor {command}" in printed for start in ("  ", "$(", "| "))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_a_handler(command):
    parser = COMMANDS[command]
    assert callable(getattr(import_module(parser.get_default("module")), parser.get_default("handler")))


def test_expand_and_bisect_read_matrix_yaml_by_default(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("matrix.yaml").write_text("run: x\naxes: {a: [1, 2]}")
    assert main(["matrix", "expand"]) == 0
    assert "2 cells in 1 environment" in capsys.readouterr().out
    assert main(["matrix", "bisect", "--axis", "b"]) == 2
    assert 'unknown axis "b"' in capsys.readouterr().err


def test_completion_offers_files_for_paths_only(capsys):
    assert main(["completion", "bash"]) == 0
    script = capsys.readouterr().out
    for argument in ("matrix_init_pos_0", "matrix_init___out", "diagnose___known", "matrix_run_pos_0"):
        assert f"_shtab_envdoctor_{argument}_COMPGEN=_shtab_compgen_files" in script
    assert "matrix_run___jobs_COMPGEN" not in script


def test_an_error_has_no_control_codes(capsys):
    assert main(["check", "missing\x1b]0;title\x07\x1b[2J\x9b1m.json"]) == 2
    assert capsys.readouterr().err.startswith("Cannot read missing.json: ")
