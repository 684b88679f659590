"""The entry point: parse the arguments, run the command, and turn errors into exit codes."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from envdoctor.cli.commands import build_parser
from envdoctor.errors import EnvdoctorError

log = logging.getLogger("envdoctor")

# With Python's default of 700, a short run spends much of its time on garbage collection during imports.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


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
    args, unknown = build_parser().parse_known_args(words, defaults)
    if unknown:
        hint = ". Put the command to run after --." if takes_command and not unknown[0].startswith("-") else ""
        args.command_parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    _set_up_output(verbose=args.verbose)
    try:
        code: int = getattr(import_module(args.module), args.handler)(args)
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
