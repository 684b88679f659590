import argparse
import logging
import sys
from pathlib import Path

from envdoctor.cli.flags import add_flags, completes_paths

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    completes_paths(
        parser.add_argument("sources", metavar="DIR", nargs="+", type=Path, help="the --out folder of each part")
    )
    add_flags(parser, "--out --keep --site-url --strict --junit --markdown")
    parser.epilog = """\
example:
  envdoctor report merge shard-1 shard-2 --out site

The site is written whatever the exit code, which is that of `matrix run`; a missing shard gives 3."""


def run(args: argparse.Namespace) -> int:
    from envdoctor.cli.outputs import write_extras
    from envdoctor.report.terminal import print_results
    from envdoctor.runner.merge import merge
    from envdoctor.runner.verdict import exit_code

    merged = merge(args.sources, Path(args.out), keep=args.keep, site_url=args.site_url)
    write_extras(args, Path(args.out), [one.results for one in merged])
    for one in merged:
        print_results(one.results, sys.stdout)
        for gap in one.gaps:
            log.warning("%s: %s", one.results.name, gap)
    print(f"\nReport: {Path(args.out, 'index.html')}")
    return max(3 if one.gaps else exit_code(one.results.cells, strict=args.strict) for one in merged)
