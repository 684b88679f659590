"""Print the table of docs/performance.md from one run: `scripts/test -e benchmarks [-- NAME…]`."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from timing import Row

BENCHMARKS = [
    "diagnose_peer",
    "diagnose_in_place",
    "diagnose_alone",
    "diagnose_suite",
    "local_peers",
    "docker_peers",
    "expand",
    "findings",
    "site_pages",
    "check_speed",
    "start_up",
]


def main(names: list[str]) -> None:
    """Run the named benchmarks, or all of them, and print a Markdown table."""
    if unknown := set(names) - set(BENCHMARKS):
        raise SystemExit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    print("| Work | envdoctor | Peer | Peer ÷ envdoctor | Target |\n|---|--:|--:|--:|---|", flush=True)
    for name in names or BENCHMARKS:
        # Linux counts a parent's peak memory as its child's too, so each benchmark starts from a small process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows = process.submit(_measure, name).result()
        for work, ours, peer, target in rows:
            against = f"{peer:.2f} s | {peer / ours:.2f}" if peer else " | "
            print(f"| {work} | {ours:.2f} s | {against} | {target} |", flush=True)


def _measure(name: str) -> list[Row]:
    return list(import_module(name).rows())


if __name__ == "__main__":
    main(sys.argv[1:])
