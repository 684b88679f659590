"""One bug keeps one signature, and two bugs get two. The samples are real output, with their paths changed."""

from pathlib import Path

import pytest

from envdoctor.evidence.classify import classify_run
from envdoctor.evidence.model import Crash, Frame, StepResult
from envdoctor.evidence.signatures import find_crash_site, normalize_message
from envdoctor.matrix.recipe import Recipe
from tests.evidence.programs import classify_cpp, classify_python, classify_script, needs_stacks

SAMPLES = Path(__file__).with_name("samples")


def classify_samples(bug):
    deaths = [Crash("SIGABRT", "python")] if bug == "jsonyx" else []
    outputs = [path.read_text() for path in sorted(SAMPLES.glob(f"{bug}-*.txt"))]
    assert len(outputs) > 1
    return [classify_run(StepResult(1, output=text, traced=True, deaths=deaths), Recipe("x")) for text in outputs]


def test_real_bugs_keep_one_signature_each_across_versions():
    signatures = [
        {sample.signature for sample in classify_samples(bug)} for bug in ("protobuf", "jinja2", "jsonyx", "packaging")
    ]
    assert [len(found) for found in signatures] == [1, 1, 1, 1]
    assert len(set.union(*signatures)) == 4


def test_summaries_of_real_bugs():
    protobuf, jsonyx = classify_samples("protobuf")[1], classify_samples("jsonyx")[1]
    assert protobuf.summary == "TypeError: Descriptors cannot be created directly."
    assert classify_samples("jinja2")[0].summary.endswith("from 'markupsafe' (markupsafe/__init__.py)")
    assert protobuf.python_frames[0] == "__new__ (google/protobuf/descriptor.py:789)"
    assert jsonyx.summary == "python died of SIGABRT in <module> (repro.py:6): Fatal Python error: deallocating None"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("module 'a' has no attribute 'flot'", "module 'a' has no attribute 'flot'. Did you mean: 'float'?"),
        ("__init__() got an unexpected keyword argument 'x'", "A.__init__() got an unexpected keyword argument 'x'"),
        ("Expected 96 from C header, got 88", "Expected 216 from C header, got 192"),
        ("<Lamp object at 0x7f12ab> is broken", "<Lamp object at 0x55ffe0> is broken"),
        ("/a/lib.so: undefined symbol: f", "build/b/lib2.so: undefined symbol: f"),
        ("cannot write tmpa1_b2c3d", "cannot write tmpzzqq0x8y"),
    ],
)
def test_one_message_in_two_wordings(one, other):
    assert normalize_message(one) == normalize_message(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("module 'numpy' has no attribute 'float'", "module 'numpy' has no attribute 'int'"),
        ("No module named 'a.b'", "No module named 'a.c'"),
        ("no kernel for float32", "no kernel for float64"),
        ("'a'", "'s'"),
        ("Error. No lamp.", "Error. No bulb."),
    ],
)
def test_two_messages(one, other):
    assert normalize_message(one) != normalize_message(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["LONG_remainder_AVX2"], ["LONG_remainder"]),
        (["[libopenblas-1a2b3c4d.so.0]"], ["[libopenblas-99ffee00.so.3]"]),
        (["[_fast.cpython-39-x86_64-linux-gnu.so]"], ["[_fast.abi3.so]"]),
        (["__pyx_pf_3lib_12parse"], ["__pyx_pf_3lib_14parse"]),
        (["_RNvCsfLfy6EI15iL_4lamp4main"], ["_RNvCsjrHSEGnQ3l9_4lamp4main"]),
        (["ping", "pong"] * 60, ["pong", "ping"] * 60),
        (["{lambda}::_FUN", "run"], ["{lambda}::operator()", "{lambda}::_FUN", "run"]),
    ],
)
def test_one_crash_site(one, other):
    assert find_crash_site(one) == find_crash_site(other)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("assert 1 == 2", "assert [] == [0]", False),
        ("x = 1\nassert x == 0, 'one'", "x = 2\n\nassert x == 0, 'one'", True),
        ("x = 'p'\nassert not x, x", "x = 'q'\nassert not x, x", True),
        ("def f(): None[0]\nf()", "def g(): None[0]\ng()", False),
        ("raise ValueError('bad')", "raise TypeError('bad')", False),
        ("raise SystemExit('red lamp')", "raise SystemExit('green lamp')", False),
        ("print('red'); exit(3)", "print('green'); exit(3)", True),
        ("exit(3)", "exit(4)", False),
        ("import ctypes; ctypes.string_at(0)", "import ctypes\nctypes.memset(0, 0, 1)", False),
    ],
)
def test_python_programs(one, other, same):
    assert (classify_python(one).signature == classify_python(other).signature) is same


TWO_BUGS = """
#include <cassert>
#include <stdexcept>
template <class T> __attribute__((noinline)) static T load(volatile T *p, int) { return *p; }
__attribute__((noinline)) void store(volatile int *p) { *p = 1; }
__attribute__((noinline)) void refuse() { throw std::runtime_error("no lamp"); }
int *volatile nowhere;
int main(int, char **argv) {
  char mode = *argv[1];
  if (mode == 'l') return load<TYPE>((TYPE *)nowhere, 7) + 1;
  if (mode == 's') store(nowhere);
  if (mode == 't') refuse();
  assert(mode != 'a');
  assert(mode != 'b');
}
"""


@needs_stacks
def test_native_bugs_keep_their_signatures_across_builds(tmp_path):
    found = []
    for flags in ("-O0 -DTYPE=int", "-O2 -DTYPE=long"):
        assert classify_cpp(TWO_BUGS, flags, f"cp repro {tmp_path}").outcome == "pass"
        found.append([classify_script(f"{tmp_path}/repro {mode}") for mode in "lstab"])
    assert [j.signature for j in found[0]] == [j.signature for j in found[1]]
    assert len({sample.signature for sample in found[0]}) == 5
    assert [j.summary for j in found[1][:4]] == [
        "repro died of SIGSEGV in load",
        "repro died of SIGSEGV in store",
        "repro died of SIGABRT in refuse: uncaught std::runtime_error: no lamp",
        "repro died of SIGABRT in main: Assertion `mode != 'a'' failed",
    ]


@needs_stacks
def test_two_programs_that_die_in_main_are_two_bugs():
    source = "int main() { *(volatile int *)0 = 1; }"
    assert classify_cpp(source).signature != classify_cpp(source, run="mv repro other; ./other").signature


def test_a_lambda_is_identified_by_its_caller():
    def under(caller):
        frames = [Frame("{lambda(Context*)#1}::_FUN(Context*)", "op.so"), Frame(f"{caller}()", "libhost.so")]
        return classify_run(StepResult(139, traced=True, deaths=[Crash("SIGSEGV", "host", frames)]), Recipe("x"))

    assert under("reading").signature != under("writing").signature
    assert under("reading").summary == "host died of SIGSEGV in {lambda}::_FUN under reading"


@needs_stacks
def test_without_symbols_the_library_stands_in():
    found = [classify_cpp(TWO_BUGS, f"-s {level} -DTYPE=int", "./repro s") for level in ("-O0", "-O2")]
    assert found[0].frames == ["[repro]"]
    assert found[0].signature == found[1].signature


def test_a_sanitizer_report_is_one_bug_with_or_without_debug_information():
    source = "int peek(int *p) { return p[4]; }\nint main() { return peek(new int[2]); }"
    found = [
        classify_cpp(source, f"-fsanitize=address {flag}", "ASAN_OPTIONS=detect_leaks=0 ./repro") for flag in ("", "-g")
    ]
    assert {(j.outcome, j.summary) for j in found} == {("fail", "AddressSanitizer: heap-buffer-overflow in peek")}
    assert found[0].frames == found[1].frames == ["peek", "main"]
    assert found[0].signature == found[1].signature
