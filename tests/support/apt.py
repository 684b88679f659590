"""An apt archive on loopback, and an image that uses it."""

import hashlib
import shutil
import uuid
from contextlib import contextmanager


def serve_apt_archive(dates="Date: Mon, 01 Jan 2024 00:00:00 UTC"):
    """Answer as an apt archive whose one package needs another that does not exist."""
    packages = b"Package: lamp\nVersion: 1\nArchitecture: all\nDepends: bulb\nFilename: lamp.deb\nSize: 1\n"
    release = f"{dates}\nSHA256:\n {hashlib.sha256(packages).hexdigest()} {len(packages)} Packages\n"
    files = {"Release": (200, {}, release.encode()), "Packages": (200, {}, packages)}
    return lambda path: files.get(path.rpartition("/")[2], (404, {}, b""))


@contextmanager
def apt_base(docker_user, docker_client, url):
    """Yield the name of an image whose only apt source is `url`."""
    parent = docker_user.run("run: 'true'").cell["lock"]["base"]
    shutil.rmtree(docker_user.folder / "reports")  # an outage would keep that result
    source = f"deb [trusted=yes] {url}/ ./"
    script = f"rm -f /etc/apt/sources.list.d/*; echo '{source}' > /etc/apt/sources.list"
    container = docker_client.containers.run(parent, ["sh", "-c", script], network_mode="none", detach=True)
    container.wait()
    name = f"envdoctor-tests-{uuid.uuid4().hex[:8]}"
    container.commit(name, "1")
    container.remove()
    try:
        yield f"{name}:1"
    finally:
        docker_client.images.remove(f"{name}:1")
