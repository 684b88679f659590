import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from envdoctor.errors import EnvdoctorError

# Each command's module has add_arguments(parser) and run(args), and imports the heavy things inside run.
_GROUPS = {"matrix": "Run, inspect and write matrices.", "report": "Write and join reports."}
_COMMANDS = {
    "matrix run": ("run", "Build, run, store, and write the report."),
    "matrix expand": ("expand", "List the cells and the environments they share; run nothing."),
    "matrix init": ("init", "Write a starter matrix for a repro."),
    "matrix bisect": ("bisect", "Find the neighbouring values between which the outcome changes."),
    "matrix shell": ("shell", "Open a shell in a cell's environment."),
    "matrix replay": ("replay", "Rebuild a stored cell from its lock, and run it."),
    "matrix schema": ("schema", "Print the JSON Schema of matrix files, for an editor."),
    "check": ("check", "Judge this machine, or pasted text, against measured results."),
    "report build": ("build", "Write the site again from stored results."),
    "report merge": ("merge", "Join shards, or runs from several machines."),
    "engines": ("engines", "Say which engines work here, and what to do about one that does not."),
    "clean": ("clean", "Remove envdoctor's own images and environments."),
    "completion": ("completion", "Print a shell's completion script."),
}
# At Python's default of 700, a short run keeps searching its fresh imports for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_EXAMPLES = """\
examples:
  envdoctor matrix init repro.py          write a matrix for a script that crashes
  envdoctor matrix run tesseract.yaml     run a shipped matrix, and write reports/
  envdoctor check reports                 is this machine one of the broken ones?
"""


def build_parser() -> argparse.ArgumentParser:
    style = argparse.RawDescriptionHelpFormatter
    description = "Run a repro across a matrix of environments, and name the combination that breaks it."
    parser = argparse.ArgumentParser("envdoctor", description=description, epilog=_EXAMPLES, formatter_class=style)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for words, (module_name, summary) in _COMMANDS.items():
        group, _, name = words.rpartition(" ")
        if group not in commands:
            about = _GROUPS[group]
            commands[group] = (
                commands[""]
                .add_parser(group, help=about, description=about)
                .add_subparsers(metavar="COMMAND", required=True)
            )
        module = import_module(f"envdoctor.cli.{module_name}")
        command = commands[group].add_parser(
            name, help=summary, description=summary, formatter_class=style, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(handler=module.run, root_parser=parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    words = list(sys.argv[1:] if arguments is None else arguments)
    # argparse cannot keep options before a command that follows "--".
    cut = words.index("--") if words[:2] == ["matrix", "shell"] and "--" in words else len(words)
    args = build_parser().parse_args(words[:cut], argparse.Namespace(after_dashes=words[cut + 1 :]))
    _set_up_output()
    try:
        code: int = args.handler(args)
        sys.stdout.flush()
        gc.freeze()  # or Python searches all that is left for garbage as it exits
        return code
    except EnvdoctorError as error:
        logging.getLogger("envdoctor").error("%s", error)
        return error.exit_code
    except KeyboardInterrupt:
        sys.stdout.flush()
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(130)  # workers may be deep in a download, which Python's own exit would trip over
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except OSError as error:
        logging.getLogger("envdoctor").error(
            "%s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error
        )
        return 3


def _set_up_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    logger = logging.getLogger("envdoctor")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Messages()]


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from envdoctor.util.text import strip_control_codes

        prefix = "Warning: " if record.levelno == logging.WARNING else ""
        # sys.stderr is looked up each time, since the live display replaces it.
        print(
            prefix + "\n".join(map(strip_control_codes, record.getMessage().splitlines())), file=sys.stderr, flush=True
        )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"envdoctor {version('envdoctor')}")
        parser.exit()
