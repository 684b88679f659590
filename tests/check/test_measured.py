"""Pastes against results that were really measured. None of these matrices has a `recognize` pattern."""

import re
from pathlib import Path

import pytest

from envdoctor.results.document import read_results
from tests.check.cases import FORMATTINGS, MEASURED, PAIR_FIXES, PASTES, Case

pytestmark = pytest.mark.integration

JINJA, NUMPY, PANDAS = "jinja2-markupsafe", "numpy-remainder-sigfpe", "pandas-freezegun"
RESULTS = {path.parent.name: read_results(path) for path in sorted(MEASURED.glob("*/results.json"))}
LISTINGS = {path.name: path.read_text() for path in (Path(__file__).parents[1] / "packages/listings/samples").iterdir()}
BROKEN_PAIR = {"jinja2": "2.11.3", "markupsafe": "2.1.5"}
MATCHES = "matches a known failure"
SIGFPE = "Program received signal SIGFPE, Arithmetic exception.\n"
NUMPY_STACK = (
    "#0  0x00007ffff6b2 in LONG_remainder () from /env/numpy/core/_multiarray_umath.so\n"
    "#1  0x00007ffff6c4 in ufunc_generic_fastcall () from /env/numpy/core/_multiarray_umath.so\n"
)
HEALTHY = """\
annotated-types==0.7.0
anyio==4.4.0
async-timeout==4.0.3
certifi==2024.2.2
crashtest==0.4.1
exceptiongroup==1.2.1
h11==0.12.0
httpx==0.23.3
packaging==23.2
pytest==8.1.1
pytest-timeout==2.3.1
traceback-with-variables==2.0.4
"""

DEATHS = (
    "Reason: OOMKilled",
    "app-0   0/1   CrashLoopBackOff",
    "Worker (pid:7) was sent SIGKILL!",
    "corrupted size vs. prev_size",
    "*** stack smashing detected ***: terminated",
    "zsh: trace trap  python x.py",
    "python quit unexpectedly",
)
NOT_OK = [
    Case(
        PANDAS, "After upgrading from pandas 2.3.2 to 3.0.1 pytest dies:\nSegmentation fault (core dumped)", "unknown"
    ),
    Case(PANDAS, "from pandas 2.3.2 to 2.3.3 my tests hang", "broken", {"pandas": "2.3.3"}, ("times out",)),
    Case(PANDAS, "pandas 2.3.2 works, pandas 2.3.3 does not", "unknown", {}, ("pandas 2.3.3 times out.",)),
    *(Case(PANDAS, f"pandas==2.3.2\n{trouble}", "unknown") for trouble in ("It hangs.", "Killed", "ValueError: no")),
    *(Case(PANDAS, f"pandas==2.3.2\n{trouble}", "unknown") for trouble in ("exit code 139", "it doesn't work")),
    *(Case(PANDAS, f"pandas==2.3.2\n{trouble}", "unknown") for trouble in ('"it crashes"', "free(): invalid pointer")),
    Case(PANDAS, "pandas==2.3.2\nProcess finished with exit code -1073741819 (0xC0000005)", "unknown"),
    *(Case(PANDAS, f"pandas==2.3.2\n{trouble}", "unknown") for trouble in ("Exited (139)", "exit code: 137")),
    *(Case(PANDAS, f"pandas==2.3.2\n{trouble}", "unknown") for trouble in ("returncode=-11", "got signal 11")),
    *(Case(PANDAS, f"pandas==2.3.2\n{trouble}", "unknown") for trouble in ("2 passed, 10 failed", "rank 0 failed")),
    Case(PANDAS, "pandas==2.3.2\njinja2.exceptions.TemplateNotFound: index.html", "unknown"),
    Case(JINJA, "Jinja2==2.11.3\nUninstalled 1 package in 1ms\n - markupsafe==2.0.1", "depends", {"jinja2": "2.11.3"}),
    Case(JINJA, " + jinja2==2.11.3\n - markupsafe==2.0.1\n + markupsafe==2.1.5", "broken"),
    *(Case(NUMPY, f"numpy==1.26.4\n{trouble}", "unknown") for trouble in DEATHS),
    *(Case(NUMPY, prose, "unknown") for prose in ("I have numpy 1.26.4", "numpy 1.26.4 stürzt ab")),
    Case(NUMPY, "numpy version: 1.23.0 … My colleague has this:\nnumpy==1.26.4", "unknown"),
    Case(JINJA, "Jinja2==2.11.3\n# MarkupSafe==2.0.1", "depends", {"jinja2": "2.11.3"}),
    Case("flask-one-date", "flask==2.2.2\nwerkzeug==3.0.3", "unknown", says=("werkzeug 2.3.4 (yours: 3.0.3)",)),
    Case(PANDAS, "pandas==2.3.3\nnumpy==1.26.4", "unknown", says=("numpy 2.2.6 (yours: 1.26.4)",), commands=[]),
    Case("httpx-suite-partial", "httpx==0.23.3\nh11==0.99.0", "unknown", says=("another major version",)),
]
OK = [
    Case(PANDAS, "pandas==2.3.2\n12 passed, 0 failed, 0 errors\nProcess finished with exit code 0", "ok"),
    Case("httpx-suite-partial", HEALTHY, "ok", says=("pytest 8.3.4 (yours: 8.1.1)", "does not list")),
    Case("flask-one-date", "Flask==2.2.2\nWerkzeug==2.3.8", "ok", says=("werkzeug 2.3.4 (yours: 2.3.8)",)),
    Case(NUMPY, "Here is my environment:\n\nnumpy version: 1.26.4", "ok"),
    Case(NUMPY, 'name = "numpy"\nversion = "1.26.4"\ndescription = "Errors: it never crashes"', "ok"),
    Case(NUMPY, "Found existing installation: numpy 1.22.4\nSuccessfully installed numpy-1.26.4", "ok"),
    Case(JINJA, LISTINGS["conda-explicit.txt"], "ok", {"jinja2": "3.0.3", "markupsafe": "2.1.5"}),
]
FILES = [
    *(
        Case(JINJA, LISTINGS[name], "broken", BROKEN_PAIR, commands=PAIR_FIXES)
        for name in ("uv.lock", "poetry.lock", "Pipfile.lock", "pylock.toml", "pip-list.json")
    ),
    Case(JINJA, "Jinja2 @ file:///b/Jinja2-2.11.3-py2.py3-none-any.whl", "unknown", {}, ("output of `pip list`",)),
    Case(
        JINJA,
        "PS C:\\proj> pip freeze\nJinja2==2.11.3\nMarkupSafe==2.1.5",
        "unknown",
        says=("measured on Linux", "soft_unicode"),
        commands=PAIR_FIXES,
    ),
]
_SUGGESTION = "I use jinja2 2.11.3. Someone suggested `pip install markupsafe==2.0.1`"
KNOWN = [
    Case(JINJA, "jinja2-import", "depends", {}, (MATCHES,), PAIR_FIXES[::-1]),
    Case(JINJA, PASTES["jinja2-import"] + _SUGGESTION, "depends", {"jinja2": "2.11.3"}, (MATCHES,), PAIR_FIXES[1:]),
    Case(JINJA, PASTES["jinja2-import"] + "jinja2==2.11.3\nmarkupsafe==3.0.2", "unknown", None, (MATCHES,), PAIR_FIXES),
    Case("protobuf-envvar", "protobuf-traceback", "depends", {}, (MATCHES, "Change protobuf to 3.20.3.")),
    Case(
        "openai-httpx-transitive",
        "openai-httpx-transitive",
        "broken",
        says=(MATCHES,),
        commands=["pip install openai==1.55.3", "pip install httpx==0.27.2"],
    ),
    Case("click-ascii-locale", "click-ascii-locale", "depends", {"python": "3.6.15"}, (MATCHES, "LANG to C.UTF-8")),
    Case("asyncio-wait-closed-hang", "asyncio-wait-closed-hang", "broken", says=("Change python to 3.11.7.",)),
    Case("httpx-suite-partial", "httpx-suite-partial", "broken", {"httpx": "0.28.1"}, never="not the known one"),
    Case(NUMPY, SIGFPE + NUMPY_STACK, "depends", says=(MATCHES,)),
    *(
        Case(NUMPY, text, "unknown", says=("cannot be compared",), never="not the known one")
        for text in (
            "numpy-faulthandler",
            SIGFPE + NUMPY_STACK.replace("LONG_remainder", "??"),
            SIGFPE + NUMPY_STACK.replace("LONG_remainder", "_ZN2np9remainderEl"),
            NUMPY_STACK.replace("LONG_remainder", "??").replace("ufunc_generic_fastcall", "??"),
        )
    ),
]
CASES = [*NOT_OK, *OK, *FILES, *KNOWN]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_paste_gets_its_answer_however_it_is_formatted(case, answers):
    texts = [case.text, *(FORMATTINGS[name](case.text) for name in ("crlf", "CI", "compose"))]
    plain, *dressed = answers(RESULTS[case.matrix], texts)
    case.verify(plain)
    assert dressed == [plain] * 3


def test_the_page_and_the_command_agree(in_python, in_browser):
    texts = [case.text for case in CASES if len(case.text) < 2000]
    for name in (JINJA, NUMPY, PANDAS, "openai-httpx-transitive", "httpx-suite-partial"):
        assert in_browser(RESULTS[name], texts) == in_python(RESULTS[name], texts)


def test_another_crash_leads_the_answer(answers):
    [answer] = answers(RESULTS[NUMPY], [PASTES["unrelated-gdb"] + "\nnumpy==1.22.4"])
    assert answer["text"][0].startswith("Your crash is not the known one")
    assert not answer["matched"]


@pytest.mark.parametrize("name", [path.parent.name for path in sorted(MEASURED.glob("*/logs"))])
def test_a_failing_cells_own_log_gives_its_finding(name, answers):
    cells = [cell for cell in RESULTS[name].cells if cell.outcome in ("fail", "crash")]
    assert cells
    for cell in cells:
        log = (MEASURED / name / cell.attempts[0].log).read_text()
        moved = re.sub(r"/tmp/envdoctor-\w+/work", "/home/me/my app", log).replace("/opt/conda", "/srv/.venv")
        windows = re.sub(r'(?<=["(])/[^")\n]+', lambda path: "C:" + path[0].replace("/", "\\"), log)
        texts = [log, moved, windows, *(dress(log) for dress in FORMATTINGS.values())]
        for text, answer in zip(texts, answers(RESULTS[name], texts), strict=True):
            assert answer["matched"], text
            assert answer["finding"]["signature"] == cell.signature
            assert answer["fixes"]


@pytest.mark.parametrize("name", [name for name, results in RESULTS.items() if results.findings])
def test_a_findings_summary_gives_that_finding(name, answers):
    findings = RESULTS[name].findings
    # A failed assertion is known by pytest's own line, which a summary does not have.
    findings = [finding for finding in findings if "AssertionError: assert" not in finding.summary]
    found = answers(RESULTS[name], [finding.summary for finding in findings])
    assert [answer["finding"]["signature"] for answer in found] == [finding.signature for finding in findings]
