"""Read this machine's Debian packages, and its apt mirrors, proxy and credentials for the apt inside a base image."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from envdoctor.packages import network_settings
from envdoctor.packages.programs import run_program
from envdoctor.privacy.redaction import register_private_address, register_secret
from envdoctor.util.fs import decode_text

# The official address of each archive, as an extended regex, by the label that it and its mirrors have in Release.
_ARCHIVES = {
    "Debian": r"https?://deb\.debian\.org/debian",
    "Debian-Security": r"https?://(deb|security)\.debian\.org/debian-security",
    "Ubuntu": r"https?://(archive|security)\.ubuntu\.com/ubuntu",
}
_DPKG_QUERY = ("dpkg-query", "-W", "-f", r"apt ${db:Status-Abbrev}${Package} ${Version}\n")
# The same query for a shell in a container, which may have no dpkg.
DPKG_QUERY_SCRIPT = f"{shlex.join(_DPKG_QUERY)} 2>/dev/null || true"


def list_installed() -> dict[str, str]:
    """Return the version of each of this machine's Debian packages."""
    return parse_dpkg_query(read_command_output(*_DPKG_QUERY))


def parse_dpkg_query(output: str) -> dict[str, str]:
    """Return the version of each installed package in the output of `DPKG_QUERY_SCRIPT`. Other lines are ignored."""
    # The status is three characters: the wanted state, the current state, and an error flag.
    return dict(re.findall(r"^apt \wi.(\S+) (\S+)$", output, re.MULTILINE))


def read_command_output(*command: str) -> str:
    """Run one of Debian's tools and return its output, or "" if this machine does not have it."""
    if not shutil.which(command[0]):
        return ""
    return run_program(command, 60, "Run it yourself to see what it waits for.").stdout


def read_mirror_rules() -> str:
    """Return a sed script that points a base's sources at this machine's mirrors. It is empty if there are none."""
    rules = []
    for label, official in _ARCHIVES.items():
        if mirror := find_mirror(label):
            escaped = re.sub(r"[\\&#]", r"\\\g<0>", mirror)
            rules.append(f"s#{official}/?([[:space:]]|$)#{escaped} #g")
    return "\n".join(rules)


def find_mirror(label: str) -> str | None:
    """Return the mirror that this machine uses in place of an official archive, if any."""
    used = [url for found, url in _list_sources() if found == label]
    if not used or any(re.fullmatch(_ARCHIVES[label], url) for url in used):
        return None
    return register_private_address(used[0], "apt mirror")


@cache
def _list_sources() -> list[tuple[str, str]]:
    """Return the label and the URL of each of this machine's apt sources."""
    # apt could give the labels too, but it takes a second to read its package lists. So they are hidden from it.
    no_lists = ["State::lists=/nonexistent", "State::status=/dev/null", "Cache::pkgcache=", "Cache::srcpkgcache="]
    options = [f"--option=Dir::{setting}" for setting in no_lists]
    columns = "--format=$(REPO_URI) $(RELEASE) $(FILENAME)"
    listed = read_command_output(
        "apt-get", "indextargets", "--no-release-info", *options, columns, "Identifier: Packages"
    )
    assignment = read_command_output("apt-config", "shell", "lists", "Dir::State::lists/d")
    lists = "".join(shlex.split(assignment)).removeprefix("lists=")
    sources = []
    for url, suite, site in re.findall(r"^(https?://\S+?)/? (\S+) /nonexistent/(.+)_dists_", listed, re.MULTILINE):
        for name in ("InRelease", "Release"):
            with suppress(OSError):
                release = decode_text(Path(lists, f"{site}_dists_{suite.replace('/', '_')}_{name}").read_bytes())
                sources += [(label, url) for label in re.findall(r"^Label: (.+)", release, re.MULTILINE)]
    return sources


@cache
def proxy_variables() -> dict[str, str]:
    """Return the usual proxy variables, or else the proxy in apt's own settings."""
    settings = read_command_output("apt-config", "dump")
    found = re.findall(r'^Acquire::(https?)::Proxy "(\w+://.*)";', settings, re.MULTILINE | re.IGNORECASE)
    own = {f"{scheme.lower()}_proxy": register_private_address(url, "proxy") for scheme, url in found}
    variables = network_settings.proxy_variables()
    # apt does not read all_proxy, and the only kind of SOCKS that it knows is socks5h.
    fallback = dict.fromkeys(("http_proxy", "https_proxy"), variables["all_proxy"]) if "all_proxy" in variables else {}
    return {name: url.replace("socks5://", "socks5h://") for name, url in (fallback | own | variables).items()}


@cache
def read_credentials() -> str:
    """Return the text of apt's auth.conf files, and register their passwords to be hidden in logs."""
    files = [Path("/etc/apt/auth.conf"), *Path("/etc/apt/auth.conf.d").glob("*.conf")]
    text = "\n".join(decode_text(file.read_bytes()) for file in files if os.access(file, os.R_OK))
    for password in re.findall(r"\bpassword\s+(\S+)", text):
        register_secret(password)
    return text
