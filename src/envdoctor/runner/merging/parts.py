"""The parts of a merge: finding them, and telling which are missing or left over from another night."""

import logging
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import RESULTS_FILE, matrix_folders, read_results, run_files
from envdoctor.results.model import Results
from envdoctor.results.store import read_latest
from envdoctor.util import clock

log = logging.getLogger(__name__)

# Longer than the wait before a failed shard is tried again, and shorter than that between two nights.
_ONE_SITTING = timedelta(hours=12)
_MAX_NAMED = 10


class Part(Struct, frozen=True):
    results: Results
    folder: Path

    @property
    def platform(self) -> str:
        return self.results.host.platform

    @property
    def matrix(self) -> str:
        return self.results.name.removesuffix(f"@{self.platform}")


def parts_in(source: Path) -> list[Part]:
    """`source` is a site's root, or one matrix's folder."""
    folders = [source] if (source / RESULTS_FILE).is_file() else matrix_folders(source)
    return [Part(read_latest(folder) or read_results(folder), folder) for folder in folders]


def only_carried_along(part: Part, target: Path) -> bool:
    """A shard that starts from the site has every matrix in its folder, even those that it never got to run."""
    if part.results.shard or not part.results.finished:
        return False
    return any(
        (target / "runs" / run.name).is_file() and (target / "runs" / run.name).read_bytes() == run.read_bytes()
        for run in run_files(part.folder)[-1:]
    )


def without_leftovers(parts: list[Part], stored: Results | None) -> list[Part]:
    """A shard that did not run tonight must not be stood in for by the folder that it wrote last night."""
    if stored is None or stored.finished is None:
        return parts
    newest = parts[-1]
    try:
        tonight = clock.format_timestamp(datetime.fromisoformat(newest.results.started) - _ONE_SITTING)
    except (ValueError, OverflowError):
        raise EnvdoctorError(f"{newest.folder} is damaged: no run started at {newest.results.started}.") from None
    current = []
    for part in parts:
        ended = max(part.results.finished or "", part.results.started)
        if part.results.shard and ended <= stored.finished and ended < tonight:
            log.warning("%s is left over from %s, and is not used.", part.folder, ended[:10])
        else:
            current.append(part)
    return current


def shard_gaps(parts: list[Part]) -> list[str]:
    """`parts` are oldest first."""
    shards = [part.results.shard for part in parts if part.results.shard]
    if not shards:
        return []
    count = shards[-1].count
    present = {shard.index for shard in shards if shard.count == count}
    missing = list(islice((index for index in range(1, count + 1) if index not in present), _MAX_NAMED + 1))
    gaps = [f"Shard {index}/{count} is missing." for index in missing[:_MAX_NAMED]]
    if missing[_MAX_NAMED:]:
        gaps.append("So are more shards.")
    if any(shard.grid != shards[-1].grid for shard in shards):
        gaps.append("The shards had different cells. Give each the same matrix and the same --discovered.")
    return gaps
