"""Write the apt commands that resolve and install Debian packages inside a base image, and choose their sources.

Each choice of sources is a sed script that rewrites the base's own.
"""

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.outages import InstallCommand, classify_failure
from envdoctor.util.package_syntax import APT

# Lists and archives stay in the cache volume, so each is fetched once for a base and none ends up in an image.
_PRELUDE = Path(__file__).with_name("prelude.sh").read_text()
_INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends --allow-downgrades"
# What the resolver and dpkg say. Neither runs unless the package lists were fetched.
_REFUSAL = re.compile(
    r"^E: (Unable to (locate package|correct problems|satisfy dependencies)|Couldn't find any package|Unmet dependenc"
    r"|Package \S+ has no installation candidate|(Version|Release) \S+ for \S+ was not found|Essential packages"
    r"|Held packages|Broken packages|Error, pkgProblemResolver|Sub-process \S+dpkg returned an error)",
    re.MULTILINE,
)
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


def simulate_command(packages: Sequence[str], cache_folder: str, mirrors: str) -> InstallCommand:
    """Return the command that shows what apt would install. `mirrors` is a sed script for its sources."""
    script = 'apt-get update 2>&1 | tee "$TMPDIR/update"\n! grep -q "Failed to fetch" "$TMPDIR/update" || exit 1\n'
    return _make_command(f"{script}{_INSTALL} --simulate {shlex.join(packages)}", cache_folder, mirrors)


def parse_simulated_pins(output: str) -> list[str]:
    """Return a `name=version` pin for each package that a simulated install would add."""
    planned = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", output, re.MULTILINE)
    return sorted(APT.write_pin(name, version) for name, version in planned)


def install_command(packages: Sequence[str], cache_folder: str, mirrors: str) -> InstallCommand:
    """Return the command that installs packages, with the package lists that the simulation fetched."""
    return _make_command(f"apt-get update\n{_INSTALL} {shlex.join(packages)}", cache_folder, mirrors, has_lists=True)


def _make_command(script: str, cache_folder: str, mirrors: str, *, has_lists: bool = False) -> InstallCommand:
    variables = {
        **apt_settings.proxy_variables(),
        "APT_CACHE": cache_folder,
        "APT_MIRRORS": mirrors,
        "APT_ARCHIVED": "1" if uses_archive(mirrors) else "",
        "APT_LOGINS": apt_settings.read_credentials(),
        "APT_LISTS_ARE_FRESH": "1" if has_lists else "",
        "LC_ALL": "C",
    }
    return InstallCommand(script, _classify_apt_failure, {}, variables, _PRELUDE)


def _classify_apt_failure(output: str) -> SetupError:
    if "apt-get: command not found" in output:
        return SetupError("this base has no apt-get, so the apt key cannot be used with it", output)
    conflict = re.search(r"^ \S+ : (?:Depends|Conflicts|Breaks): .*", output, re.MULTILINE)
    line = conflict or re.search(r"(?<=^E: ).*", output, re.MULTILINE)
    reason = line[0].strip() if line else summarize_build_log(output)
    error_type: type[SetupError] = Unavailable
    if "Could not get lock" in output:
        error_type = SetupError
    elif _REFUSAL.search(output):
        error_type = Uninstallable
    return classify_failure(output, error_type(f"apt: {reason}"))


def install_from_any(install: Callable[[str], None]) -> None:
    """Call `install` with this machine's mirror, and then as `install_or_use_archive` does.

    The mirror may hold only the Debian release that this machine runs.
    """
    mirror = apt_settings.read_mirror_rules()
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
