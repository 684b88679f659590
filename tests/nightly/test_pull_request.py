"""The documented workflow for pull requests, step by step."""

import shutil

from tests.doctor.locked import GO, LockedProject
from tests.nightly.github import PULL_REQUEST_WORKFLOW, git

WORKFLOW = PULL_REQUEST_WORKFLOW.replace("pytest", f"{GO} 2>&1")


def test_a_failed_test_step_gets_its_cause_and_fix_in_the_summary(github, index, tmp_path):
    (tmp_path / "own").mkdir()
    project = LockedProject(tmp_path / "own", index)
    github.env |= {"PIP_INDEX_URL": index.url, "UV_NO_CACHE": "1", "UV_PYTHON": str(tmp_path / "own/bin/python")}
    github.path = f"{tmp_path}/bin:{tmp_path}/own/bin:/usr/bin:/bin"
    shutil.copytree(project.folder, github.author, ignore=shutil.ignore_patterns(".git", ".venv"), dirs_exist_ok=True)
    github.commit({})
    github.event = {"github.event.pull_request.base.sha": git(github.author, "rev-parse", "HEAD").strip()}
    project.upgrade()
    github.commit({"uv.lock": (project.folder / "uv.lock").read_text()})
    refs = git(github.origin, "for-each-ref")

    [job] = github.play(WORKFLOW)["test"]
    assert job.result == "failure"
    assert "lib 1.0 → 2.0" in job.summary and "uv add --group pins lib==1.5" in job.summary, job.log
    assert git(github.origin, "for-each-ref") == refs and not github.pages.exists()


def test_a_base_that_is_not_there_is_explained_in_the_summary(github):
    github.commit({"README": ""})
    github.event = {"github.event.pull_request.base.sha": "0" * 40}
    [job] = github.play(PULL_REQUEST_WORKFLOW.replace("uv run pytest", "exit 1"))["test"]
    assert "Cannot fetch" in job.summary and "::error::" in job.log
