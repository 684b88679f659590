"""List the commits of a repository, for an axis of commits."""

import logging

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.git import clone_history, find_commit, run_git
from envdoctor.privacy.redaction import redact

log = logging.getLogger(__name__)


def list_commits(remote: str, commit_range: str | None) -> dict[str, str]:
    """Return the subject of each commit in `OLD..NEW`, by id: first parents only, oldest first, with both ends."""
    old, _, new = (commit_range or "..").partition("..")
    with clone_history(remote) as clone:

        def find_end(name: str) -> str:
            commit = find_commit(clone, name)
            if not commit:
                raise EnvdoctorError(
                    redact(f'{remote} has no tag or branch "{name}", and no single commit by that id.')
                )
            return commit

        def read_log(*arguments: str) -> dict[str, str]:
            listing = run_git("-C", clone, "log", "--no-show-signature", "--format=%H %s", "-z", *arguments, "--")
            return {entry[:40]: entry[41:] for entry in listing.split("\0") if entry}

        last = find_end(new or "HEAD")
        if not old:
            return read_log("--first-parent", "--reverse", last)
        first = find_end(old)
        later = read_log("--first-parent", "--reverse", f"{first}..{last}")
        if not later and first != last:
            raise EnvdoctorError(f'"{new or "HEAD"}" is older than "{old}". Write the older end first.')
        if later and find_commit(clone, f"{next(iter(later))}~") != first:
            log.warning(
                "%s is not on the main line of %s, so the first step spans several commits.", old, new or "HEAD"
            )
        return read_log("--max-count=1", first) | later
