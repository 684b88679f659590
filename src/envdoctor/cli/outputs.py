"""What commands print and write besides the site."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from envdoctor.results.model import Results
from envdoctor.util.fs import atomic_write


def print_json(data: object) -> None:
    """Print one line of JSON on stdout."""
    sys.stdout.buffer.write(msgspec.json.encode(data) + b"\n")


def write_extra_formats(args: argparse.Namespace, site: Path, matrices: Sequence[Results]) -> None:
    """Write the files that --junit and --markdown ask for."""
    located = [(results, site / results.name) for results in matrices]
    if args.junit:
        from envdoctor.report.formats.junit import format_junit

        _write(args.junit, format_junit(located))
    if args.markdown:
        from envdoctor.report.formats.markdown import format_markdown

        _write(args.markdown, format_markdown(located, site_url=args.site_url))


def _write(path: Path, text: str) -> None:
    # An atomic write would replace /dev/stdout, a pipe or a link instead of writing to it.
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.write_text(text, encoding="utf-8", errors="replace")
    else:
        atomic_write(path, text)
