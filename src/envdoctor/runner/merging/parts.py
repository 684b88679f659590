"""Read the parts of a merge, and find the shards that are missing or stale."""

import logging
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from msgspec import Struct

from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import RESULTS_FILE, find_matrix_folders, find_run_files, read_results
from envdoctor.results.model import Results
from envdoctor.results.store import read_latest
from envdoctor.util import clock

log = logging.getLogger(__name__)

# Longer than the wait before a failed shard is tried again, and shorter than that between two nights.
_MAX_SHARD_AGE = timedelta(hours=12)
_MAX_LISTED_SHARDS = 10


class Part(Struct, frozen=True):
    """The results of one matrix from one shard or machine, and the folder that holds their logs."""

    results: Results
    folder: Path

    @property
    def platform(self) -> str:
        """Return the platform that the part ran on."""
        return self.results.host.platform

    @property
    def matrix(self) -> str:
        """Return the matrix's name, without the `@platform` that an earlier merge added."""
        return self.results.name.removesuffix(f"@{self.platform}")


def read_parts(source: Path) -> list[Part]:
    """Read the parts in `source`, which is a site's root or one matrix's folder."""
    folders = [source] if (source / RESULTS_FILE).is_file() else find_matrix_folders(source)
    return [Part(read_latest(folder) or read_results(folder), folder) for folder in folders]


def is_copy_of_site(part: Part, target: Path) -> bool:
    """Return whether the part's last run is already in `target`.

    A shard that starts from a copy of the site has every matrix in its folder, even those that it did not run.
    """
    runs = find_run_files(part.folder)
    if part.results.shard or not part.results.finished or not runs:
        return False
    in_site = target / "runs" / runs[-1].name
    return in_site.is_file() and in_site.read_bytes() == runs[-1].read_bytes()


def drop_stale_shards(parts: list[Part], stored: Results | None) -> list[Part]:
    """Remove shards from an earlier night, so that an old folder cannot hide a shard that did not run."""
    if stored is None or stored.finished is None:
        return parts
    newest = parts[-1]
    try:
        cutoff = clock.format_timestamp(datetime.fromisoformat(newest.results.started) - _MAX_SHARD_AGE)
    except (ValueError, OverflowError):
        raise EnvdoctorError(f"{newest.folder} is damaged: no run started at {newest.results.started}.") from None
    current = []
    for part in parts:
        ended = max(part.results.finished or "", part.results.started)
        if part.results.shard and ended <= stored.finished and ended < cutoff:
            log.warning("%s is left over from %s, and is not used.", part.folder, ended[:10])
        else:
            current.append(part)
    return current


def describe_shard_gaps(parts: list[Part]) -> list[str]:
    """Return a sentence for each missing shard, and one if the shards disagree. `parts` are oldest first."""
    shards = [part.results.shard for part in parts if part.results.shard]
    if not shards:
        return []
    count = shards[-1].count
    present = {shard.index for shard in shards if shard.count == count}
    missing = (index for index in range(1, count + 1) if index not in present)
    gaps = [f"Shard {index}/{count} is missing." for index in islice(missing, _MAX_LISTED_SHARDS)]
    if next(missing, None):
        gaps.append("More shards are missing.")
    if any(shard.grid != shards[-1].grid for shard in shards):
        gaps.append("The shards had different cells. Give each the same matrix and the same --discovered.")
    return gaps
