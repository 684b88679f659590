import subprocess

import yaml

from tests.nightly.github import DOCUMENTED_WORKFLOW, PULL_REQUEST_WORKFLOW, ROOT, git


def test_the_workflows_and_the_action_pass_actionlint(user):
    user.write("documented.yml", DOCUMENTED_WORKFLOW.replace("OWNER/envdoctor@main", "./"))
    user.write("pull.yml", PULL_REQUEST_WORKFLOW.replace("OWNER/envdoctor@main", "./"))
    # actionlint checks no composite action's steps, so they are given to it as a job's.
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
    user.write("steps.yml", yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}))
    done = user.run(
        f"""
        conda: [actionlint, shellcheck]
        files: ["{ROOT}/.github", "{ROOT}/action.yml", "{ROOT}/scripts", documented.yml, pull.yml, steps.yml]
        run: |
          mkdir .git
          mv documented.yml pull.yml steps.yml .github/workflows
          actionlint -verbose
          shellcheck --external-sources --source-path scripts scripts/nightly-site scripts/check-pages
          shellcheck scripts/diagnose-pull-request
        repeat: 1
        """
    )
    assert done.cell["outcome"] == "pass", user.log(done.cell)
    assert "0 errors in 5 files" in user.log(done.cell)


def test_repros_run_with_no_right_to_write():
    workflow = yaml.safe_load((ROOT / ".github/workflows/nightly.yml").read_text())
    assert workflow["permissions"] == {}
    [job] = [job for job in workflow["jobs"].values() if "matrix run" in str(job["steps"])]
    assert job["permissions"] == {"contents": "read"}
    assert job["steps"][0]["with"] == {"persist-credentials": False}


def test_the_site_branch_is_never_overwritten(github):
    def nightly_site(checkout, *arguments):
        return subprocess.run([ROOT / "scripts/nightly-site", *arguments], cwd=checkout, capture_output=True, text=True)

    def night(checkout, text):
        assert nightly_site(checkout, "restore", "a site").returncode == 0
        (checkout / "a site/.envdoctor-site").touch()
        (checkout / "a site/log.txt").write_bytes(text)

    github.commit({".gitignore": "*.txt\n", ".gitattributes": "* text\n"})
    first, second, third = (github.folder / name for name in "abc")
    for checkout in (first, second, third):
        git(github.folder, "clone", github.origin, checkout)
    night(first, b"first\r\n")
    night(second, b"second")
    assert nightly_site(first, "save", "a site").returncode == 0
    assert nightly_site(second, "save", "a site").returncode != 0
    assert nightly_site(third, "restore", "a site").returncode == 0
    assert (third / "a site/log.txt").read_bytes() == b"first\r\n"

    assert "holds something else" in nightly_site(third, "restore", "other", "main").stderr
    git(third, "remote", "set-url", "origin", github.folder / "gone")
    assert nightly_site(third, "restore", "other").returncode != 0
