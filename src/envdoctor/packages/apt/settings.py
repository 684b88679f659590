"""This machine's apt settings, for the apt inside a base: its mirrors, proxy and logins."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from envdoctor.packages import network
from envdoctor.packages.secrets import register_private_address, register_secret
from envdoctor.util.fs import decode_text

# By the label in an archive's Release file, which its mirrors share: its own address, as an extended regex.
_ARCHIVES = {
    "Debian": r"https?://deb\.debian\.org/debian",
    "Debian-Security": r"https?://(deb|security)\.debian\.org/debian-security",
    "Ubuntu": r"https?://(archive|security)\.ubuntu\.com/ubuntu",
}


@cache
def mirror_rules() -> str:
    """A sed script that points a base's sources at this machine's mirrors. Empty if it has none."""
    sources, rules = list(_labelled_sources()), []
    for label, official in _ARCHIVES.items():
        used = [url for found, url in sources if found == label]
        if used and not any(re.fullmatch(official, url) for url in used):
            mirror = re.sub(r"[\\&#]", r"\\\g<0>", register_private_address(used[0], "apt mirror"))
            rules.append(f"s#{official}/?([[:space:]]|$)#{mirror} #g")
    return "\n".join(rules)


def _labelled_sources() -> Iterator[tuple[str, str]]:
    """apt could give the labels too, but takes a second to read its package lists, so it is shown none."""
    blind = ["State::lists=/nonexistent", "State::status=/dev/null", "Cache::pkgcache=", "Cache::srcpkgcache="]
    options = [f"--option=Dir::{setting}" for setting in blind]
    columns = "--format=$(REPO_URI) $(RELEASE) $(FILENAME)"
    listed = _output_of("apt-get", "indextargets", "--no-release-info", *options, columns, "Identifier: Packages")
    lists = "".join(shlex.split(_output_of("apt-config", "shell", "lists", "Dir::State::lists/d"))).partition("=")[2]
    for url, suite, site in re.findall(r"^(https?://\S+?)/? (\S+) /nonexistent/(.+)_dists_", listed, re.MULTILINE):
        for name in ("InRelease", "Release"):
            with suppress(OSError):
                release = decode_text(Path(lists, f"{site}_dists_{suite.replace('/', '_')}_{name}").read_bytes())
                yield from ((label, url) for label in re.findall(r"^Label: (.+)", release, re.MULTILINE))


@cache
def proxy_variables() -> dict[str, str]:
    """The usual variables, or else the proxy in apt's own settings."""
    settings = _output_of("apt-config", "dump")
    proxies = re.findall(r'^Acquire::(https?)::Proxy "(\w+://.*)";', settings, re.MULTILINE | re.IGNORECASE)
    own = {f"{scheme.lower()}_proxy": register_private_address(url, "proxy") for scheme, url in proxies}
    return own | network.proxy_variables()


@cache
def logins() -> str:
    files = [Path("/etc/apt/auth.conf"), *Path("/etc/apt/auth.conf.d").glob("*.conf")]
    text = "\n".join(file.read_text() for file in files if os.access(file, os.R_OK))
    for password in re.findall(r"\bpassword\s+(\S+)", text):
        register_secret(password)
    return text


def _output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""
