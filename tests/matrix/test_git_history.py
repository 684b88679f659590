"""The copy of a project and of its history answers git's questions as the checkout does."""

import shutil
import subprocess

import pytest

from envdoctor.matrix.git_history import hash_history, write_history, write_restore_script

QUESTIONS = (
    "git describe --tags --dirty --long --always; git rev-list --count HEAD; git branch --show-current; git ls-files"
)


def shell(folder, script):
    names = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    env = names | {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=True, capture_output=True).stdout


@pytest.fixture
def checkout(tmp_path):
    shell(
        tmp_path,
        """
        git init -q repo; cd repo; mkdir 'a lib'; git remote add origin https://me:hunter22@example.org/r
        echo 'requires = ["setuptools-scm"]' | tee pyproject.toml > 'a lib/pyproject.toml'
        echo hunter22 > gone; ln -s pyproject.toml link; git add .; git commit -qm one; git tag -am v1 v1.0
        git rm -q gone; git commit -qm two
        """,
    )
    return tmp_path / "repo"


@pytest.mark.parametrize(
    ("change", "project"),
    [
        ("", "."),
        ("git tag v2; git checkout -q --detach", "."),
        ("echo >> pyproject.toml", "."),
        ("touch new untracked; git add new", "."),
        ("git clone -q --depth=1 file://$PWD shallow", "shallow"),
        ("git worktree add -q tree", "tree"),
        ("", "a lib"),
        ("git config core.abbrev 9", "."),
        ("rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm one", "."),
    ],
)
def test_the_copy_is_the_same_checkout(checkout, tmp_path, change, project):
    shell(checkout, change)
    write_history(checkout / project, tmp_path / "history")
    shutil.copytree(checkout / project, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    shell(tmp_path, write_restore_script("copy", "history"))
    questions = f"{QUESTIONS}; git archive HEAD | cksum"
    assert shell(tmp_path / "copy", questions) == shell(checkout / project, questions)
    assert not any(b"hunter22" in path.read_bytes() for path in (tmp_path / "history").iterdir())


def test_a_partial_clone_is_not_completed(checkout, tmp_path):
    shell(checkout, "echo b > 'a lib/b'; git add .; git commit -qm three; git config uploadpack.allowFilter true")
    shell(tmp_path, "git clone -q --filter=blob:none --sparse file://$PWD/repo clone; rm -rf repo")
    assert hash_history(tmp_path / "clone")


def test_the_digest_changes_only_with_what_a_build_can_see(checkout, tmp_path):
    digest = hash_history(checkout)
    shell(tmp_path, "git clone -q repo clone; git -C clone gc -q; touch clone/pyproject.toml")
    assert hash_history(tmp_path / "clone") == digest
    shell(checkout, "git tag v2")
    assert hash_history(checkout) not in (digest, None)


def test_other_projects_have_no_history(checkout):
    shell(checkout, "mkdir archive; cp pyproject.toml archive; echo > pyproject.toml")
    assert hash_history(checkout) is hash_history(checkout / "archive") is None
