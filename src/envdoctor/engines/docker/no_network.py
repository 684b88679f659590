"""Give a container without a network the host name and the files that ordinary programs expect."""

from pathlib import Path

from envdoctor.engines.local.folders import get_or_build
from envdoctor.util.fs import content_hash

HOSTNAME, ADDRESS = "envdoctor", "127.0.1.1"
FILES = {
    "/etc/hosts": f"127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n{ADDRESS} {HOSTNAME}\n",
    # Some libraries refuse to start without a name server. Nothing answers at this one.
    "/etc/resolv.conf": "nameserver 127.0.0.1\n",
}


def write_files(cache: Path) -> dict[str, Path]:
    """Return a local copy of each of FILES, for a container whose user cannot write them."""

    def write(folder: Path) -> None:
        for path, text in FILES.items():
            (folder / Path(path).name).write_text(text, encoding="utf-8")

    folder = get_or_build(cache, content_hash("network files", FILES), write)
    return {path: folder / Path(path).name for path in FILES}
