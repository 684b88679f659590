"""Phrases that the page, the terminal, the feed and Markdown share."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from envdoctor.results.model import PackageChanges, Results


def title_of(results: Results) -> str:
    return results.title or results.name


def configuration(values: Mapping[str, str]) -> str:
    return ", ".join(f"{axis} {value}" for axis, value in values.items()) or "the only configuration"


def change_to(change: Mapping[str, str]) -> str:
    return " and ".join(f"{axis} to {value}" for axis, value in change.items())


def join_limited(items: Sequence[str], most: int, joiner: str = ", ") -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return joiner.join(items[:most]) + rest


def package_moves(packages: PackageChanges) -> list[str]:
    """Packages that changed version come before those that came or went."""
    moves = sorted(packages.items(), key=lambda item: None in item[1])
    return [
        f"{name} {before} → {after}"
        if before and after
        else f"{name} {after or before} {'added' if after else 'removed'}"
        for name, (before, after) in moves
    ]


def distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def format_time(moment: str) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC"


def web_link(url: str | None) -> str | None:
    """Results may come from anyone, so a link is checked where it is shown."""
    return url if url and re.fullmatch(r"(?i:https?)://[^\s/]\S*", url) and url.isprintable() else None


def run_command(results: Results, cell_id: str) -> str:
    source = results.source or f"{results.name}.yaml"
    words = ["envdoctor", "matrix", "run", f"./{source}" if source.startswith("-") else source]
    if cell_id:
        words += [f"--only={cell_id}"] if cell_id.startswith("-") else ["--only", cell_id]
    return shlex.join(words)


def replay_command(cell_id: str) -> str:
    end_of_options = ["--"] if cell_id.startswith("-") else []
    return shlex.join(["envdoctor", "matrix", "replay", *end_of_options, "results.json", cell_id])
