"""What the handlers share: the options of a run, and what is printed and written besides the site."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Results
from envdoctor.runner.options import RunOptions
from envdoctor.util.fs import atomic_write
from envdoctor.util.own_files import add_stamp, is_replaceable


def make_run_options(args: argparse.Namespace) -> RunOptions:
    """Return the `RunOptions` that the parsed arguments give."""
    return RunOptions(**{name: value for name, value in vars(args).items() if name in RunOptions.__struct_fields__})


def print_json(data: object) -> None:
    """Print one line of JSON on stdout."""
    sys.stdout.buffer.write(msgspec.json.encode(data) + b"\n")


def check_extra_formats(args: argparse.Namespace) -> None:
    """Refuse, before any work is done, a --junit or --markdown that names a file of the user's."""
    for option, path in (("--junit", args.junit), ("--markdown", args.markdown)):
        if path and not _is_stream(path) and not is_replaceable(path):
            raise EnvdoctorError(f"{path} exists, and is not as envdoctor wrote it. Delete it, or change {option}.")


def write_extra_formats(args: argparse.Namespace, site: Path, matrices: Sequence[Results]) -> None:
    """Write the files that --junit and --markdown ask for."""
    check_extra_formats(args)
    located = [(results, site / results.name) for results in matrices]
    if args.junit:
        from envdoctor.report.formats.junit import format_junit

        write_output(args.junit, add_stamp(".xml", format_junit(located)))
    if args.markdown:
        from envdoctor.report.formats.markdown import format_markdown

        write_output(args.markdown, add_stamp(".md", format_markdown(located, site_url=args.site_url)))


def write_output(path: Path, content: bytes) -> None:
    """Write a file that the user named, atomically. A link stays a link."""
    if _is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
    else:
        atomic_write(path.resolve(), content)


def read_existing(path: Path) -> bytes:
    """Return what `write_output` would replace, up to 32 MiB."""
    if _is_stream(path) or not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(32 << 20)


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def exit_code(cells: Sequence[CellResult], *, strict: bool, is_shard: bool = False) -> int:
    """Return 0 if all is as expected, 1 if a cell is unexpected, or 3 if the run could not measure.

    A shard may get only cells that are known not to install. Whether anything ran is then decided by the merge.
    """
    outcomes = {cell.latest_outcome for cell in cells}
    if Outcome.ERROR in outcomes or outcomes == {Outcome.UNAVAILABLE}:
        return 3
    if strict and Outcome.UNAVAILABLE in outcomes:
        return 3
    if any(cell.latest_outcome.measured and not cell.expected for cell in cells):
        return 1
    if outcomes and outcomes <= {Outcome.UNINSTALLABLE, Outcome.UNAVAILABLE} and not is_shard:
        return 3
    return 0
