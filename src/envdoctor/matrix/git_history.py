"""Copy what a build may ask of git, for a project that takes its version or its list of files from there.

The copy has the commits and tags that lead to HEAD, and the files of HEAD and of the index. It has no earlier files,
and none of the repository's settings or remotes, which could hold credentials. The same checkout gives the same bytes.
"""

import re
import shlex
import shutil
import tempfile
from pathlib import Path

from envdoctor.matrix.local_files import hash_path
from envdoctor.privacy.files import run_git
from envdoctor.util.fs import decode_text

# These tell a build its version where there is no history.
VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "hatch.toml")
_ASKS_GIT = re.compile(
    r"""[-_"']scm\b|[-_"']vcs\b|[-_]versioning|versioningit|versioneer|dunamai|\bpbr\b|[-_]git[-_]?version"""
    r"""|\bgit[ "',]+(describe|rev-|log|ls-files|tag)"""
)
_PACK = ("pack-objects", "--stdout", "--quiet", "--window=0", "--no-reuse-object", "--compression=0")
_CONFIG = b"[core]\nrepositoryformatversion = 1\nabbrev = %d\n[extensions]\nobjectformat = %s\n"
# The project may be one folder of its repository. Files that are missing from its copy must not count as changes.
_RESTORE = """\
if command -v git >/dev/null; then (
  project=$PWD/{project} history=$PWD/{history}
  top=$project.checkout
  place=$top/$(cat "$history/prefix")
  mkdir -p "$place" && cp -R "$project/." "$place" && rm -rf "$project" && ln -s "$place" "$project"
  cd "$top" && mkdir -p .git/objects .git/refs && cp "$history"/* .git
  git index-pack --stdin < .git/pack >/dev/null
  git update-index -z --index-info < .git/tracked
  git update-index -z --assume-unchanged --stdin < .git/unchanged
) fi
"""


def asks_git(project: Path) -> bool:
    """Return whether the build files of a project name git, or a plugin that calls it."""
    files = [project / name for name in _BUILD_FILES if (project / name).is_file()]
    return any(_ASKS_GIT.search(decode_text(file.read_bytes())) for file in files)


def hash_history(project: Path) -> str | None:
    """Return the digest of what `write_history` writes, or None if the project needs no history or has none."""
    if not (asks_git(project) and shutil.which("git")):
        return None
    if not run_git(project, "ls-tree", "HEAD").stdout:  # such as a source archive, even inside another repository
        return None
    with tempfile.TemporaryDirectory(prefix="envdoctor-git-") as scratch:
        write_history(project, Path(scratch, "history"))
        return hash_path(Path(scratch, "history"))


def write_history(project: Path, target: Path) -> None:
    """Write the history of a project's checkout to a new folder. Raise OSError if git fails."""

    def ask(*arguments: str, stdin: bytes = b"") -> bytes:
        done = run_git(project, "--no-optional-locks", *arguments, stdin=stdin)
        if done.returncode:
            raise OSError(0, f"git {arguments[0]} failed ({' '.join(decode_text(done.stderr).split())})")
        return done.stdout

    head, branch = ask("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split()
    refs = ask("for-each-ref", "--merged=HEAD", "--format=%(objectname) %(refname)", "refs/tags")
    if branch != b"HEAD":
        refs = b"%s %s\n%s" % (head, branch, refs)
    tracked = ask("ls-files", "-z", "--stage", "--full-name", ":/")
    entries = re.findall(rb"(\d+) (\w+) \d\t([^\0]+)\0", tracked)
    changed = set(ask("diff", "-z", "--name-only", "--no-relative", "--ignore-submodules=untracked").split(b"\0"))
    # A partial clone lacks some files, which are listed with a "?".
    tree = ask("rev-list", "--objects", "--no-object-names", "--missing=print", "HEAD^{tree}", "--").split()
    objects = {
        *ask("rev-list", "HEAD", "--").split(),
        *tree,
        *refs.split()[::2],
        *(blob for mode, blob, _ in entries if mode != b"160000"),  # a submodule's commit is not in this repository
    }
    objects -= {each for name in tree if name.startswith(b"?") for each in (name, name[1:])}
    hashing, short = ask("rev-parse", "--show-object-format", "--short", "HEAD").split()
    files = {
        "config": _CONFIG % (len(short), hashing),
        "HEAD": b"%s\n" % (head if branch == b"HEAD" else b"ref: " + branch),
        "packed-refs": refs,
        "pack": ask(*_PACK, stdin=b"\n".join([*sorted(objects), b""])),
        "prefix": ask("rev-parse", "--show-prefix"),
        "tracked": tracked,
        "unchanged": b"".join(name + b"\0" for _, _, name in entries if name not in changed),
    }
    shallow = project / decode_text(ask("rev-parse", "--git-path", "shallow")).strip()
    if shallow.is_file():
        files["shallow"] = shallow.read_bytes()
    target.mkdir()
    for name, content in files.items():
        (target / name).write_bytes(content)


def write_restore_script(project: str, history: str) -> str:
    """Return shell lines that make a checkout of a project's copy, given the relative paths of it and its history."""
    return _RESTORE.format(project=shlex.quote(project), history=shlex.quote(history))
