"""The entry point: parse the arguments, run the command, and turn errors into exit codes."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from envdoctor.errors import EnvdoctorError

log = logging.getLogger("envdoctor")

_GROUPS = {"matrix": "Run, inspect and write matrices.", "report": "Rebuild or merge reports."}
# Each command's module and summary. For a command whose last word is NAME, the module has add_NAME_arguments(parser)
# and handle_NAME(args), and imports the heavy things inside the handler.
_COMMANDS = {
    "diagnose": ("diagnose", "Find and prove why a command fails in an environment, and give a fix that was run."),
    "matrix run": ("run", "Run the repro in every cell, and write the report."),
    "matrix expand": ("matrix", "List the cells and their environments, and run nothing."),
    "matrix init": ("init", "Write a starter matrix for a repro or a project."),
    "matrix bisect": ("matrix", "Find the neighbouring values between which the outcome changes."),
    "matrix shell": ("cell", "Open a shell in a cell's environment."),
    "matrix replay": ("cell", "Rebuild a stored cell from its lock, and run it."),
    "matrix export": ("cell", "Write a stored cell as files that run without envdoctor."),
    "matrix schema": ("matrix", "Print the JSON Schema of matrix files, for an editor."),
    "check": ("check", "Check this machine, or pasted text, against measured results."),
    "snapshot": ("machine", "Describe this machine in a file that diagnose can compare with another."),
    "report build": ("report", "Write the site again from stored results."),
    "report merge": ("report", "Merge shards, or runs from several machines."),
    "engines": ("machine", "Show whether the engines and package indexes work here, and how to fix them."),
    "clean": ("machine", "Remove envdoctor's own images and environments."),
    "completion": ("machine", "Print a shell's completion script."),
}
# Shell completion offers file names for these arguments.
_PATH_METAVARS = ("DIR", "FILE", "PATH", "RESULTS", "SCRIPT|FOLDER", "SIDE", "SOURCE")
# With Python's default of 700, a short run spends much of its time on garbage collection during imports.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_EXAMPLES = """\
examples:
  envdoctor diagnose -- python app.py                           find why it fails here, and a fix
  envdoctor diagnose --good freeze.txt --bad .venv -- pytest    compare with a list that works
  envdoctor matrix init repro.py                                write a matrix for a script that crashes
  envdoctor matrix run jinja2-markupsafe.yaml                   run a shipped matrix, and write reports/
  envdoctor check reports                                       see if this machine is affected
"""


def build_parser(arguments: Sequence[str] = ()) -> argparse.ArgumentParser:
    """Build the parser of the command that the arguments start with, or else of all commands."""
    named = {" ".join(arguments[:1]), " ".join(arguments[:2])} & _COMMANDS.keys()
    style = argparse.RawDescriptionHelpFormatter
    description = "Find out why a command works in one environment and fails in another, and which ones are affected."
    parser = argparse.ArgumentParser("envdoctor", description=description, epilog=_EXAMPLES, formatter_class=style)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for words in named or _COMMANDS:
        module_name, summary = _COMMANDS[words]
        group, _, name = words.rpartition(" ")
        if group not in commands:
            group_parser = commands[""].add_parser(group, help=_GROUPS[group], description=_GROUPS[group])
            commands[group] = group_parser.add_subparsers(metavar="COMMAND", required=True)
        module = import_module(f"envdoctor.cli.{module_name}")
        command = commands[group].add_parser(
            name, help=summary, description=summary, formatter_class=style, allow_abbrev=False
        )
        getattr(module, f"add_{name}_arguments")(command)
        command.set_defaults(handler=getattr(module, f"handle_{name}"), command_parser=command)
        for action in command._actions:
            if action.metavar in _PATH_METAVARS:
                vars(action)["complete"] = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    words = list(sys.argv[1:] if arguments is None else arguments)
    # argparse cannot separate a command's options from the command that follows "--".
    after_dashes = []
    takes_command = words[:2] == ["matrix", "shell"] or words[:1] == ["diagnose"]
    if takes_command and "--" in words:
        dashes = words.index("--")
        words, after_dashes = words[:dashes], words[dashes + 1 :]
    defaults = argparse.Namespace(after_dashes=after_dashes, verbose=False)
    args, unknown = build_parser(words).parse_known_args(words, defaults)
    if unknown:
        hint = ". Put the command to run after --." if takes_command and not unknown[0].startswith("-") else ""
        args.command_parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    _set_up_output(verbose=args.verbose)
    try:
        code: int = args.handler(args)
        sys.stdout.flush()
        gc.freeze()  # skips a slow garbage collection at exit
        return code
    except EnvdoctorError as error:
        log.error("%s", error)
        return error.exit_code
    except KeyboardInterrupt:
        sys.stdout.flush()
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(130)  # a normal exit can fail while worker threads are still downloading
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        log.error("%s%s.", prefix, error.strerror or error)
        return 3


def _set_up_output(*, verbose: bool) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.handlers = [_StderrHandler()]


class _StderrHandler(logging.Handler):
    """Prints log messages on stderr, without control codes."""

    def emit(self, record: logging.LogRecord) -> None:
        from envdoctor.privacy.redaction import redact
        from envdoctor.util.text import strip_control_codes

        message = record.getMessage()
        if record.levelno == logging.DEBUG:
            # Commands hold index URLs, and people paste --verbose output into bug reports.
            message = redact(message)
        elif record.levelno == logging.WARNING:
            message = f"Warning: {message}"
        lines = [strip_control_codes(line) for line in message.splitlines()]
        # sys.stderr is looked up each time, since the live display replaces it. One write keeps threads' lines apart.
        sys.stderr.write("\n".join(lines) + "\n")
        sys.stderr.flush()


class _PrintVersion(argparse.Action):
    """Prints the version. Unlike argparse's own action, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"envdoctor {version('envdoctor')}")
        parser.exit()
