import re
from xml.etree import ElementTree

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from envdoctor.report.formats.junit import format_junit
from tests.report.samples import CRASH, every_state, matrix, store, tesseract

# What Jenkins' junit-10.xsd says of the elements that we write: required attributes, optional ones, and children.
JENKINS_RULES = {
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors", "time skipped timestamp", "testcase"),
    "testcase": ("name", "time classname", "skipped error failure system-out"),
    "system-out": ("", "", ""),
    **dict.fromkeys(["skipped", "error", "failure"], ("", "type message", "")),
}


def parsed(root, *runs, logs=None):
    """Return the XML's root, after checking that Jenkins would accept it."""
    tree = ElementTree.fromstring(format_junit([(store(root, run, logs), root / run.name) for run in runs]).encode())
    for element in tree.iter():
        required, optional, children = (set(words.split()) for words in JENKINS_RULES[element.tag])
        assert required <= set(element.attrib) <= required | optional
        assert {child.tag for child in element} <= children
        assert re.fullmatch(r"\d+\.\d{3}", element.get("time", "0.000"))
    return tree


def test_only_unexpected_results_fail_and_outages_are_skipped(tmp_path):
    root = parsed(tmp_path, every_state(), tesseract())
    marked = {case.get("name"): case[0].tag for case in root[0] if len(case) and case[0].tag != "system-out"}
    assert marked == {
        "lib=a,tool=2": "failure",
        "lib=b,tool=1": "skipped",
        "lib=b,tool=2": "skipped",
        "lib=b,tool=3": "skipped",
        "lib=c,tool=1": "error",
        "lib=c,tool=3": "skipped",
        "lib=d,tool=1": "failure",
    }
    counts = [[int(each.get(key)) for key in ("tests", "failures", "errors")] for each in (root, *root)]
    assert counts == [[25, 2, 1], [10, 2, 1], [15, 0, 0]]
    assert [suite.get("skipped") for suite in root] == ["4", "0"]


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(log=st.binary(), text=st.text())
@example(log=bytes(range(256)) + b"]]></system-out>\xef\xbf\xbe\xed\xa0\x80", text="\x00\x1b[31m\uffff<&")
def test_it_is_valid_whatever_a_log_holds(tmp_path, log, text):
    results = matrix({"a": [text]}, lambda a: CRASH | {"summary": text, "frames": [text]})
    root = parsed(tmp_path, results, logs={text: log + b"\n\nthe end"})
    assert root.findtext(".//system-out").endswith("the end")


def test_a_long_log_keeps_both_ends(tmp_path):
    log = "first\n" + "x" * 1_000_000 + "\nlast"
    shown = parsed(tmp_path, matrix({}, lambda: CRASH), logs={CRASH["summary"]: log}).findtext(".//system-out")
    assert (shown[:5], shown[-4:]) == ("first", "last")
    assert "984,011 bytes left out" in shown
