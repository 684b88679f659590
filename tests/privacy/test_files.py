"""The rule for files, and git's answer about what is ignored."""

import gzip
import subprocess

import pytest

from envdoctor.matrix.local_files import list_file_names
from envdoctor.privacy.files import find_objection, holds_secret, list_ignored, list_sources
from envdoctor.privacy.redaction import register_secret
from tests.support.outputs import git_init


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def ignored_in(folder):
    return sorted(list_ignored(folder, list_file_names(folder)))


def test_every_source_of_gits_rules_counts(tmp_path):
    git_init(tmp_path)
    git_init(tmp_path / "app/inner")
    git_init(tmp_path / "app/clone")
    write(tmp_path, {".gitignore": "*.cfg\nclone/\n", ".git/info/exclude": "mine\n", "app/inner/.gitignore": "b\n"})
    write(
        tmp_path / "app", dict.fromkeys(["a.cfg", "added.cfg", "mine", "ok", "inner/b", "inner/c.cfg", "clone/d"], "")
    )
    subprocess.run(["git", "add", "--force", "app/added.cfg"], cwd=tmp_path, check=True)
    (tmp_path / "app/link").symlink_to("a.cfg")
    assert ignored_in(tmp_path / "app") == ["a.cfg", "clone/d", "inner/b", "link", "mine"]


@pytest.mark.parametrize("is_repository", [True, False])
def test_outside_a_repository_or_in_an_ignored_folder_its_own_rules_count(tmp_path, is_repository):
    if is_repository:
        git_init(tmp_path)
    write(tmp_path, {".gitignore": "scratch/\n", "scratch/.gitignore": "a\n", "scratch/a": "", "scratch/b": ""})
    assert ignored_in(tmp_path / "scratch") == ["a"]


@pytest.mark.parametrize("variable", ["GIT_DIR", "GIT_COMMON_DIR"])
def test_a_hooks_variables_do_not_hide_a_repositorys_rules(tmp_path, monkeypatch, variable):
    for name in ("app", "other"):
        git_init(tmp_path / name)
    write(tmp_path / "app", {".git/info/exclude": "mine\n", "mine": "", "ok": ""})
    monkeypatch.setenv(variable, str(tmp_path / "other/.git"))
    assert ignored_in(tmp_path / "app") == ["mine"]


def test_without_git_nothing_of_a_checkout_is_cleared(tmp_path, monkeypatch):
    write(tmp_path, {".git/HEAD": "", "a": ""})
    monkeypatch.setenv("PATH", "")
    assert ignored_in(tmp_path) == ["a"]


@pytest.mark.parametrize(
    ("content", "is_secret"),
    [
        (b"-----BEGIN OPENSSH PRIVATE KEY-----\nabc", True),
        (b"DB = 'postgres://app:hunter2@db/app'", True),
        (b'API_KEY = "sk4eC39HqLyjWDarjtT1zdp7dc"', True),
        (b'GITHUB = "ghp' + b'_16C7e42F292c6912E7710c838347Ae178B4a"', True),
        (b"SECRET_KEY = 'django-insecure-8#k2!a7v@q9$z^x1&m4(b7)c0_w3=e5r6t'", True),
        (b"token = base64urlsafe_b64decode2(tok); a = 'ssh://deploy@host/r', 'db://postgres:postgres@x'", False),
        ("registered".encode("utf-16"), True),
        (gzip.compress(b"registered", mtime=0), True),
        (b'def f():\n    """Takes https://jo:a%20secret@example.org."""', False),
        (b"get('https://user:pass@example.org?style=flat'); token = read_next_token_from(source)", False),
    ],
)
def test_what_content_is_secret(content, is_secret):
    register_secret("registered")
    assert holds_secret(content) is is_secret


def test_a_project_needs_its_code_its_package_data_and_what_its_build_files_name(tmp_path):
    needed = ["a/__init__.py", "a/data/x.json", "b.c", "docs/intro.rst", "pyproject.toml"]
    write(tmp_path, dict.fromkeys([*needed, "customers.csv", "docs/other.rst"], "readme = 'docs/intro.rst'"))
    assert list_sources(tmp_path, list_file_names(tmp_path)) == needed


@pytest.mark.parametrize(
    ("name", "text", "is_held_back"),
    [
        ("settings.ini", "aws_secret_access_key   = wJalrXUtnFEMI/K7MDENG", True),
        ("config.yaml", "db:\n  password: hunter2!\n", True),
        ("config.yaml", "password: ${DB_PASSWORD}\npad_token: <pad>\neos_token: endoftext\n", False),
        ("github_token.txt", "", True),
        ("templates/password_reset.html", "", False),
        ("special_token_map.json", "", False),
    ],
)
def test_what_data_file_is_held_back(tmp_path, name, text, is_held_back):
    write(tmp_path, {name: text})
    assert bool(find_objection(name, tmp_path / name)) is is_held_back
