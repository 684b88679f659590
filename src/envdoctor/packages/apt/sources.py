"""Choose where apt gets its packages. Each choice is a sed script that rewrites the base's sources."""

import re
from collections.abc import Callable

from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.packages.apt.settings import read_mirror_rules

# Where a release goes when its support has ended, by its official address as an extended regex.
_ARCHIVES = {
    r"(deb|httpredir)\.debian\.org/debian": "archive.debian.org/debian",
    r"(deb\.debian\.org/debian-security|security\.debian\.org(/debian-security)?)": (
        "archive.debian.org/debian-security"
    ),
    r"((archive|security)\.ubuntu\.com/ubuntu|ports\.ubuntu\.com/ubuntu-ports)": "old-releases.ubuntu.com/ubuntu",
}
_ARCHIVE_RULES = "\n".join(rf"s#https?://{old}/?([[:space:]]|$)#http://{new} #g" for old, new in _ARCHIVES.items())
_OFFICIAL = rf"https?://({'|'.join(_ARCHIVES)})"
_GONE = re.compile(rf"^Err\S* {_OFFICIAL}[/ ].*\n +404 |Release file for {_OFFICIAL}/\S+ is expired", re.MULTILINE)
_NOT_ARCHIVED = re.compile(
    r"^Err\S* http://archive\.debian\.org/\S+ ([a-z/-]+)(?: Release|/[a-z-]+ \w+ Packages)\n +404 ", re.MULTILINE
)


def install_from_any(install: Callable[[str], None]) -> None:
    """Call `install` with this machine's mirror, and then as `install_or_use_archive` does.

    The mirror may hold only the Debian release that this machine runs.
    """
    mirror = read_mirror_rules()
    if not mirror:
        return install_or_use_archive(install)
    try:
        install(mirror)
    except Unavailable as outage:
        try:
            install_or_use_archive(install)
        except Unavailable:
            raise outage from None


def install_or_use_archive(install: Callable[[str], None]) -> None:
    """Call `install` with the base's own sources. If they answer that the release is gone, use the archive."""
    try:
        install("")
    except Unavailable as outage:
        if not _GONE.search(outage.log):
            raise
        try:
            _install_from_archive(install)
        except Unavailable as second:
            summary = f"{outage.summary} The archive of old releases failed too: {second.summary}"
            raise Unavailable(summary, f"{outage.log}\n{second.log}") from None


def uses_archive(rules: str) -> bool:
    """Return whether the rules lead to the archive, whose lists are past their Valid-Until date."""
    return rules.startswith(_ARCHIVE_RULES)


def _install_from_archive(install: Callable[[str], None]) -> None:
    try:
        return install(_ARCHIVE_RULES)
    except Unavailable as outage:
        missing = sorted(set(_NOT_ARCHIVED.findall(outage.log)))
        # Updates, as in bullseye-security or buster/updates, are archived late or never. The release itself must be.
        if not missing or any(suite.isalpha() for suite in missing):
            raise
    try:
        install("\n".join([_ARCHIVE_RULES, *map(_write_removal_rules, missing)]))
    except Uninstallable as refusal:
        raise Unavailable(f"it lacks {' and '.join(missing)}; {refusal.summary}", refusal.log) from None


def _write_removal_rules(suite: str) -> str:
    """Return the rules that remove a suite from a .list file, and from a .sources file alone or among others."""
    return "\n".join(
        [
            rf"\#^deb.*archive\.debian\.org.* {suite} #d",
            rf"s#^(Suites:.*[a-z]) +{suite}( |$)#\1\2#",
            rf"s#^Suites: +{suite} *$#&\nEnabled: no#",
        ]
    )
