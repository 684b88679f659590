"""An axis of commits, on a real repository."""

import subprocess

import pytest

MATRIX = """
    axes:
      commit: {discover: {git: repo, range: v1.0..main}}
    sources:
      project: {git: repo, ref: "{{ commit }}"}
    build: "! grep -q typo $ENVDOCTOR_SOURCES/project/state"
    run: grep -q good $ENVDOCTOR_SOURCES/project/state
"""


def git(user, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, "-C", user.folder / "repo", *words], text=True).strip()


def commit_states(user, *states):
    """Make one commit for each state, tag the first, and return their ids."""
    user.write("m.yaml", MATRIX)
    user.write("repo/state", "")
    git(user, "init", "--quiet", "--initial-branch=main")
    ids = []
    for number, state in enumerate(states):
        user.write("repo/state", f"{state} {number}")
        git(user, "add", "state")
        git(user, "commit", "--quiet", "-m", f"Step {number} <{state}>")
        ids.append(git(user, "rev-parse", "HEAD"))
    git(user, "tag", "-a", "-m", "1.0", "v1.0", ids[0])
    return ids


def read_tree(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def bisect(user, *options, **env):
    return user("matrix", "bisect", "m.yaml", "--axis", "commit", "--engine", "local", *options, **env)


def list_commits(user, *options):
    done = user("matrix", "expand", "m.yaml", "--json", *options)
    return [cell["values"]["commit"] for cell in done.cells.values()]


def test_bisect_names_the_commit_and_leaves_the_checkout_alone(user):
    ids = commit_states(user, "good", "good", "typo", "good", "bad", "typo")
    user.write("repo/state", "work in progress")
    before = read_tree(user.folder / "repo")
    # As in a git hook.
    done = bisect(user, GIT_DIR=user.folder / "repo/.git", GIT_INDEX_FILE=user.folder / "repo/.git/index")
    assert done.code == 0
    assert f"It changed in this commit:\n  {ids[4][:10]} Step 4 <bad>\n" in done.out
    assert read_tree(user.folder / "repo") == before


@pytest.mark.parametrize(
    ("states", "between"), [(("good", "typo", "bad"), [1]), (("good", "good", "typo"), [])], ids=["hidden", "build"]
)
def test_commits_that_do_not_build(user, states, between):
    ids = commit_states(user, *states)
    found = bisect(user, "--json").json
    assert (found["after"], found["between"]) == (ids[2], [ids[index] for index in between])
    assert found["titles"][ids[2]] == f"Step 2 <{states[2]}>"


def test_findings_follow_history(user):
    ids = commit_states(user, "good", "bad", "bad")
    results = user.run(MATRIX).json
    assert results["findings"][0]["text"] == f"Fails when commit is ≥ {ids[1][:10]}"
    assert results["axis_info"]["commit"]["values"][ids[1]]["title"] == "Step 1 <bad>"
    page = (user.folder / "reports/m/index.html").read_text()
    assert f"{ids[1][:10]} Step 1 &lt;bad&gt;" in page
    assert "No commit is known" not in page


def test_a_merged_branch_is_one_commit_and_short_ids_select(user):
    ids = commit_states(user, "good", "good")
    git(user, "checkout", "--quiet", "-b", "side")
    git(user, "commit", "--quiet", "--allow-empty", "-m", "On the side")
    git(user, "checkout", "--quiet", "main")
    git(user, "merge", "--quiet", "--no-ff", "side", "-m", "Merge")
    ids.append(git(user, "rev-parse", "HEAD"))
    assert list_commits(user) == ids
    assert list_commits(user, "--only", f"commit>={ids[1][:7]}") == ids[1:]


def test_a_ref_may_be_a_short_id(user):
    ids = commit_states(user, "good", "bad")
    done = user.run(f"""
        sources: {{project: {{git: "file://{user.folder}/repo", ref: "{{{{ ref }}}}"}}}}
        run: grep good $ENVDOCTOR_SOURCES/project/state
        axes: {{ref: [{ids[0][:7]}, 0000000]}}
    """)
    assert list(done.outcomes.values()) == ["pass", "uninstallable"]
    assert done.cells[f"ref={ids[0][:7]}"]["lock"]["commits"] == {"project": ids[0]}


@pytest.mark.parametrize(
    ("text", "message"),
    [("main..v1.0", "Write the older end first"), ("v9..main", 'no tag or branch "v9"'), ("a...b", "like v1.0..main")],
)
def test_a_wrong_range_is_explained(user, text, message):
    commit_states(user, "good", "bad")
    user.write("m.yaml", MATRIX.replace("v1.0..main", text))
    done = user("matrix", "expand", "m.yaml")
    assert done.code == 2
    assert message in done.err
