"""pytest's tests and a cell's files, through the supervisor."""

import shlex
import sys

SUITE = """
    import os, sys, pytest

    def test_the_run_is_unchanged():
        assert os.environ.get("PYTHONPATH") in (None, "mine")
        assert not [entry for entry in sys.path if entry.endswith("/pytest")]

    @pytest.mark.parametrize("n", [1, 2])
    def test_wrong(n):
        assert n == 0

    @pytest.mark.xfail
    def test_known():
        1 / 0

    def test_crash():
        if os.environ["HOW"] == "crash":
            os.abort()
"""


def test_pytest_needs_no_key(user):
    user.write("test_a.py", SUITE)
    command = f"{shlex.quote(sys.executable)} -m pytest -p no:junitxml"
    done = user.run(f"""
        files: test_a.py
        repeat: 1
        run: {command}
        env: {{HOW: "{{{{ how }}}}", PYTEST_ADDOPTS: "-p no:hypothesispytest -p no:xdist"}}
        axes:
          how: {{values: {{plain: {{}}, crash: {{}}, path: {{run: PYTHONPATH=mine {command}}}}}}}
    """)
    for name in ("how=plain", "how=path"):
        assert [done.cells[name]["tests"][state] for state in ("passed", "failed", "skipped")] == [2, 2, 1]
    plain, unrecorded = (user.log(done.cells[name]).splitlines() for name in ("how=plain", "how=path"))
    assert [line for line in plain if "plugins:" in line] == [line for line in unrecorded if "plugins:" in line]
    assert [(finding["tests"], finding["cells"]) for finding in done.json["findings"]] == [
        (["test_a.py::test_crash"], 1),
        (["test_a.py::test_wrong[1]", "test_a.py::test_wrong[2]"], 3),
    ]


def test_only_files_that_the_run_wrote_are_read_and_kept(anywhere):
    anywhere.write("old.xml", '<testsuite><testcase name="old"><failure/></testcase></testsuite>')
    cell = anywhere.run("""
        files: old.xml
        junit: "*.xml"
        artifacts: ["out/**"]
        run: |
          echo '<testsuite><testcase name="new"/></testsuite>' > new.xml
          mkdir -p out/deep; printf '\\377<b>' > out/deep/page.html; ln -s /etc/passwd out/link
          head -c 11000000 /dev/zero > out/big
    """).cell
    assert (cell["outcome"], cell["tests"]["passed"], list(cell["artifacts"])) == ("pass", 1, ["out/deep/page.html"])
    kept = anywhere.folder / "reports/m" / cell["artifacts"]["out/deep/page.html"]
    assert (kept.suffix, kept.read_bytes()) == (".bin", b"\xff<b>")
    assert any("10 MiB" in caveat and "out/big" in caveat for caveat in cell["caveats"])
