"""Read everything that envdoctor wrote, as a stranger who unpacks it could."""

import base64
import gzip
import json
import subprocess


def read_everything(*folders):
    """Return the content of all files under the folders, with the files in stored results unpacked."""
    parts = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        content = path.read_bytes()
        parts.append(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
        if content.startswith(b'{"format"'):
            parts += [gzip.decompress(base64.b64decode(text)) for text in json.loads(content)["files"].values()]
    assert parts
    return b"\n".join(parts).decode(errors="replace")


def git_init(folder):
    subprocess.run(["git", "init", "--quiet", folder], check=True)
