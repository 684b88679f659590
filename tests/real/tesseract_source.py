"""A local git repository of Debian's tesseract source package, to stand in for the upstream one."""

import os
import re
import subprocess
import tarfile

VERSION = "5.3.0-unchecked"
_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
_ARCHIVE = f"deb-src [signed-by={_KEYS}] http://deb.debian.org/debian bookworm main"
# A fixed author and date give the same commit each time, and so a cached build.
_COMMIT = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "tests", "EMAIL": "tests@example.org", "DATE": "2023-01-01T00:00:00Z"}.items()
}


def create_repository_without_check(folder):
    """Create a repository of 5.3.0 without its check for integer models, as in 4.1.1. Its tag is VERSION."""
    with tarfile.open(_download(folder)) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    [tree] = (folder / "unpacked").iterdir()
    trainer = tree / "src/training/unicharset/lstmtrainer.cpp"
    code, removed = re.subn(r'  if \(IsIntMode\(\)\) \{\s+tprintf\("Error, [^}]+\}\n', "", trainer.read_text())
    assert removed == 1
    trainer.write_text(code)
    (tree / "VERSION").write_text(f"{VERSION}\n")
    env = os.environ | _COMMIT | {"GIT_CONFIG_GLOBAL": os.devnull}
    for arguments in (["init"], ["add", "--force", "."], ["commit", "--message", VERSION], ["tag", VERSION]):
        subprocess.run(["git", *arguments], cwd=tree, env=env, check=True, capture_output=True)
    return tree


def _download(folder):
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(_ARCHIVE)
    own = {"Etc::sourcelist": "sources.list", "Etc::sourceparts": "none", "State::lists": "lists", "Cache": "."}
    apt = ["apt-get", *(f"--option=Dir::{key}={folder / name}" for key, name in own.items())]
    for arguments in (["update"], ["source", "--download-only", "tesseract"]):
        subprocess.run([*apt, *arguments], cwd=folder, check=True, capture_output=True)
    return folder / "tesseract_5.3.0.orig.tar.gz"
