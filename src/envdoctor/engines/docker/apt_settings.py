"""This machine's apt settings, for the apt inside a base: its mirrors, proxy and logins."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from envdoctor.packages import network
from envdoctor.packages.secrets import note_address, note_secret

# By the label in an archive's Release file, which its mirrors share: its own address, as an extended regex.
_ARCHIVES = {
    "Debian": r"https?://deb\.debian\.org/debian",
    "Debian-Security": r"https?://(deb|security)\.debian\.org/debian-security",
    "Ubuntu": r"https?://(archive|security)\.ubuntu\.com/ubuntu",
}


@cache
def mirror_rules() -> str:
    """A sed script that points a base's sources at this machine's mirrors. Empty if it has none."""
    listed = _output_of("apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)", "Identifier: Packages")
    rules = []
    for label, official in _ARCHIVES.items():
        used = re.findall(rf"^{label} (https?://\S+?)/?$", listed, re.MULTILINE)
        if used and not any(re.fullmatch(official, url) for url in used):
            mirror = re.sub(r"[\\&#]", r"\\\g<0>", note_address(used[0], "apt mirror"))
            rules.append(f"s#{official}/?([[:space:]]|$)#{mirror} #g")
    return "\n".join(rules)


@cache
def proxy_variables() -> dict[str, str]:
    """The usual variables, or else the proxy in apt's own settings."""
    settings = _output_of("apt-config", "dump")
    proxies = re.findall(r'^Acquire::(https?)::Proxy "(\w+://.*)";', settings, re.MULTILINE | re.IGNORECASE)
    own = {f"{scheme.lower()}_proxy": note_address(url, "proxy") for scheme, url in proxies}
    return own | network.proxy_variables()


@cache
def logins() -> str:
    files = [Path("/etc/apt/auth.conf"), *Path("/etc/apt/auth.conf.d").glob("*.conf")]
    text = "\n".join(file.read_text() for file in files if os.access(file, os.R_OK))
    for password in re.findall(r"\bpassword\s+(\S+)", text):
        note_secret(password)
    return text


def _output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""
