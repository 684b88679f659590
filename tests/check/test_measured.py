"""Pastes against results that were really measured. None of these matrices has a `recognize` pattern."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from envdoctor.results.document import read_results
from tests.check.cases import FORMATTINGS, MEASURED, PAIR_FIXES, PASTES, Case

pytestmark = pytest.mark.integration

FLASK, OPENAI = "flask-as-of-date", "openai-httpx-transitive"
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
h11==0.14.1
httpx==0.23.3
packaging==23.2
pytest==8.3.4
pytest-timeout==2.3.1
traceback-with-variables==2.0.4
"""


def freeze(matrix, cell):
    [lock] = [one.lock for one in RESULTS[matrix].cells if one.id == cell]
    return "".join(f"{name}=={version}\n" for name, version in lock.pip.items())


GOOD_DAY, BAD_DAY = freeze(FLASK, "as_of=2023-09-29"), freeze(FLASK, "as_of=2023-09-30")
NOT_OK = [
    Case(FLASK, f"Python 3.14.0\n{GOOD_DAY}", "unknown", says=("were not measured", "python 3.10.22 (yours: 3.14.0)")),
    Case(FLASK, f"It fails on Python 3.14.\n{BAD_DAY}", "unknown", commands=["pip install werkzeug==2.3.7"]),
    Case(FLASK, "Flask==2.3.3\nWerkzeug==3.0.0", "unknown", says=("flask 2.2.2 (yours: 2.3.3)",), commands=[]),
    Case(FLASK, BAD_DAY.replace("flask==2.2.2", "flask==2.2.5"), "unknown", commands=[]),
    Case(FLASK, BAD_DAY.replace("flask==2.2.2", ""), "unknown", says=("versions of flask",), commands=[]),
    Case(FLASK, "Werkzeug==3.0.0", "unknown", commands=[]),
    Case(FLASK, f"Python 3.10.4\n{BAD_DAY}", "broken"),
    Case(FLASK, "six==1.16.0", "unknown", says=("To give your full package list, paste",), never="your as_of"),
    Case(
        PANDAS, "After upgrading from pandas 2.3.2 to 3.0.1 pytest dies:\nSegmentation fault (core dumped)", "unknown"
    ),
    Case(PANDAS, "from pandas 2.3.2 to 2.3.3 my tests hang", "unknown", {"pandas": "2.3.3"}, ("times out",)),
    Case(PANDAS, "pandas 2.3.2 works, pandas 2.3.3 does not", "unknown", {}, ("pandas 2.3.3 times out.",)),
    Case(NUMPY, "numpy 1.22.4 was fine", "unknown", says=("for certain",)),
    Case(JINJA, "Jinja2==2.11.3\nUninstalled 1 package in 1ms\n - markupsafe==2.0.1", "depends", {"jinja2": "2.11.3"}),
    Case(JINJA, " + jinja2==2.11.3\n - markupsafe==2.0.1\n + markupsafe==2.1.5", "broken"),
    *(Case(NUMPY, prose, "unknown") for prose in ("I have numpy 1.26.4", "numpy 1.26.4 stürzt ab")),
    Case(NUMPY, "numpy version: 1.23.0 … My colleague has this:\nnumpy==1.26.4", "unknown"),
    Case(JINJA, "Jinja2==2.11.3\n# MarkupSafe==2.0.1", "depends", {"jinja2": "2.11.3"}),
    Case("flask-one-date", "flask==2.2.2\nwerkzeug==3.0.3", "unknown", says=("werkzeug 2.3.4 (yours: 3.0.3)",)),
    Case(PANDAS, "pandas==2.3.3\nnumpy==1.26.4", "unknown", says=("numpy 2.2.6 (yours: 1.26.4)",), commands=[]),
    Case("httpx-suite-partial", "httpx==0.23.3\nh11==0.99.0", "unknown", says=("(yours: 0.99.0)",)),
]
OK = [
    Case(FLASK, GOOD_DAY, "ok", says=("python 3.10.22, which the text does not list",)),
    Case("httpx-suite-partial", HEALTHY, "ok", says=("(yours: 4.4.0)", "does not list")),
    Case("flask-one-date", "Flask==2.2.2\nWerkzeug==2.3.8", "ok", says=("werkzeug 2.3.4 (yours: 2.3.8)",)),
    Case(NUMPY, "$ python --version\nPython 3.10.4\n\nnumpy version: 1.26.4", "ok"),
    Case(NUMPY, 'name = "numpy"\nversion = "1.26.4"\ndescription = "Errors: it never crashes"', "ok"),
    Case(NUMPY, "Found existing installation: numpy 1.22.4\nSuccessfully installed numpy-1.26.4", "ok"),
    Case(JINJA, LISTINGS["conda-explicit.txt"].replace("python-3.10", "python-3.9"), "ok"),
]
FILES = [
    *(
        Case(JINJA, LISTINGS[name], "broken", BROKEN_PAIR, commands=PAIR_FIXES)
        for name in ("uv.lock", "poetry.lock", "Pipfile.lock", "pylock.toml", "pip-list.json")
    ),
    Case(JINJA, "Jinja2 @ file:///build/jinja2", "unknown", {}, ("output of `pip list`",)),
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
    Case("httpx-suite-partial", "httpx-suite-partial", "unknown", {"httpx": "0.28.1"}, never="not the known one"),
    Case(NUMPY, SIGFPE + NUMPY_STACK, "depends", says=(MATCHES,)),
    Case(NUMPY, SIGFPE.replace("FPE", "SEGV") + NUMPY_STACK, "unknown", says=("not the known one",), commands=[]),
    Case(NUMPY, NUMPY_STACK.replace("LONG_remainder", "??"), "unknown", never="not the known one"),
    *(
        Case(NUMPY, text, "unknown", says=("cannot be compared",), never="not the known one")
        for text in (
            "numpy-faulthandler",
            SIGFPE + NUMPY_STACK.replace("LONG_remainder", "??"),
            SIGFPE + NUMPY_STACK.replace("LONG_remainder", "_ZN2np9remainderEl"),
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


FORMS = {
    "pip list": "(env) me@box:~$ pip list\nPackage Version\n------- -------\nnumpy   1.24.4\npywin   306\n",
    "pip show": "Name: numpy\nVersion: 1.24.4\nSummary: No errors\nLicense: BSD\n  or broken\nLocation: /env\n",
    "pip-compile": "#\n#    pip-compile\n#\nnumpy==1.24.4 \\\n    --hash=sha256:00\n  # via\n  #   app (setup.py)\n",
    "wheel": "numpy @ file:///w/numpy-1.24.4-cp310-cp310-linux_x86_64.whl#sha256=00\napp @ file:///app\n-e .\n",
    "poetry show": "click     (!) 8.1.7  A command line toolkit\nnumpy         1.24.4 Array computing in Python\n",
    "poetry 1.0": '[[package]]\ncategory = "main"\ndescription = "For Python 3.8"\nname = "numpy"\noptional = false\n'
    'python-versions = ">=3.8"\nversion = "1.24.4"\n\n[metadata]\ncontent-hash = "00"\n',
    "Pipfile.lock": json.dumps(
        {"_meta": {"pipfile-spec": 6}, "default": {"app": {"path": "."}, "numpy": {"version": "==1.24.4"}}}, indent=4
    ),
    "pixi.lock": "version: 6\nenvironments:\n  default:\n    packages:\n      osx-64:\n"
    "      - conda: https://example.org/osx-64/numpy-1.24.4-py310_0.conda\npackages:\n"
    "- conda: https://example.org/linux-64/numpy-1.24.4-py310_0.conda\n  size: 9\n"
    "- pypi: https://example.org/app-1.0.tar.gz\n  name: app\n  version: '1.0'\n  requires_dist:\n  - numpy==1.22.4\n",
    "conda env export": "name: base\nchannels:\n  - defaults\ndependencies:\n  - numpy=1.24.4=py_0\nprefix: /opt\n",
}
REPORTS = (
    "Exit Code:    139",
    "code=dumped, status=11/SEGV",
    "Speicherzugriffsfehler",
    "Kernel Restarting",
    "\u6bb5\u9519\u8bef",
    "Exit 139",
    "status=139",
    "exit_code = 139",
    '{"level": "error"}',
    "error: no",
    "--- FAIL",
    "# it crashes",
    "numpy 1.24.4 crashes here",
    "139",
)


@pytest.mark.parametrize("form", FORMS)
def test_a_listing_is_ok_only_if_all_of_the_text_is_read(form, answers):
    listing = FORMS[form].rstrip("\n")
    texts = [text for report in REPORTS for text in (f"{listing}\n{report}", f"{report}\n{listing}")]
    alone, *reported = answers(RESULTS[NUMPY], [listing, *texts])
    assert (alone["verdict"], alone["values"], alone["diagnose"]) == ("ok", {"numpy": "1.24.4"}, None)
    for text, answer in zip(texts, reported, strict=True):
        assert (answer["verdict"], answer["values"]) == ("unknown", alone["values"]), text
        assert answer["diagnose"].startswith("envdoctor diagnose --known ")


def test_a_large_lock_file_is_read(answers):
    wheels = f'{{ url = "https://example.org/{"a" * 300}.whl" }},\n' * 55
    packages = [f'[[package]]\nname = "p{number}"\nversion = "1.0"\nwheels = [\n{wheels}]\n\n' for number in range(85)]
    text = "".join(packages).replace('"p84"\nversion = "1.0"', '"numpy"\nversion = "1.24.4"')
    assert len(text) > 1_400_000
    assert answers(RESULTS[NUMPY], [text])[0]["verdict"] == "ok"


def test_an_error_matches_only_if_all_that_both_sides_show_agrees(answers):
    traceback = PASTES[OPENAI][PASTES[OPENAI].index("Traceback") :]
    lines = traceback.splitlines()
    message = lines[-1].removeprefix("TypeError: ")
    own_code = 'Traceback (most recent call last):\n  File "app.py", line 2, in <module>\nTypeError: '
    same = [
        f"ERROR: no client: {message}",
        json.dumps({"level": "error", "exc_info": traceback}),
        "\n".join(textwrap.fill(line, 60) for line in lines),
        "\n".join(line[start : start + 60] for line in lines for start in range(0, len(line), 60)),
        traceback.replace("Client.", ""),
    ]
    other = [own_code + message.replace("Client", "Session"), traceback.replace("proxies", "proxies_url")]
    unsure = [own_code + message.replace("Client.", ""), f"ValueError: {message}", f"TypeError: {message[:30]}..."]
    unsure.append("ERROR: something else")
    found = answers(RESULTS[OPENAI], same + other + unsure)
    kinds = [(answer["matched"], "not the known one" in answer["text"][0]) for answer in found]
    assert kinds == [(True, False)] * len(same) + [(False, True)] * len(other) + [(False, False)] * len(unsure)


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
