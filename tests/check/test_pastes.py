import shutil
import subprocess

import pytest
from msgspec.structs import replace

from envdoctor.check.pasted.stacks import parse_stacks
from envdoctor.check.pasted.text import clean_text
from envdoctor.matrix.model import Probe
from envdoctor.outcome import Outcome
from envdoctor.results.model import AxisInfo
from tests.check.cases import CASES, FORMATTINGS, PASTES, REPORTS
from tests.check.matrices import MATRICES, crash, failure, made_up, of


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_paste_gets_its_answer(case, answers):
    case.verify(*answers(MATRICES[case.matrix], [case.text]))


@pytest.mark.parametrize("case", REPORTS, ids=str)
def test_how_text_is_formatted_changes_nothing(case, answers):
    plain, *dressed = answers(MATRICES[case.matrix], [case.text, *(dress(case.text) for dress in FORMATTINGS.values())])
    assert dict(zip(FORMATTINGS, dressed, strict=True)) == dict.fromkeys(FORMATTINGS, plain)


def test_frames_are_named_without_arguments_or_the_runtime():
    assert parse_stacks(clean_text(PASTES["unrelated-abort"] + PASTES["tesseract-lldb"])) == [
        ["ledger::Journal::close"],
        ["tesseract::NetworkIO::Transpose", "tesseract::LSTM::Backward"],
    ]


@pytest.mark.skipif(not (shutil.which("gdb") and shutil.which("g++")), reason="needs gdb and g++")
@pytest.mark.parametrize("symbols", ["-g", "-g0"])
def test_a_real_gdb_stack_is_matched(tmp_path, symbols, answers):
    (tmp_path / "a.cc").write_text(
        "namespace box { template <class T> struct Lid { void shut(const char *why) { __builtin_abort(); } };\n"
        'void pack(int) { Lid<int>().shut("a) b (c"); } }\nint main() { box::pack(1); }'
    )
    subprocess.run(["g++", symbols, "a.cc"], cwd=tmp_path, check=True)
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "./a.out"]
    stack = subprocess.run(gdb, cwd=tmp_path, capture_output=True, text=True, timeout=60, env={}).stdout
    assert parse_stacks(clean_text(stack)) == [["box::Lid::shut", "box::pack"]]
    results = made_up("box", {"box": ["1.0"]}, lambda _: crash("box::Lid::shut", "box::pack", "main"))
    assert answers(results, [stack])[0]["verdict"] == "depends"


def test_a_probe_that_takes_any_number_is_not_used_on_prose(answers):
    results = made_up("m", {"cc": ["7.3"]}, lambda _: {}, {"cc": AxisInfo(probe=Probe("cc -dumpversion", r"([\d.]+)"))})
    assert answers(results, ["It takes 7.3 seconds"])[0]["values"] == {}


def test_a_matrixs_own_pattern_comes_before_a_line_with_the_axiss_name(answers):
    results = made_up("m", {"bob": ["2.1.4"]}, lambda _: {}, {"bob": AxisInfo(recognize=(r"bob\.em==(\S+)",))})
    assert answers(results, ["bob 4.0.1\nbob.em==2.1.4"])[0]["values"] == {"bob": "2.1.4"}


@pytest.mark.parametrize("pattern", [r"(a|aa)+$", r"(a*)*b\1(", r"((a{1,999}){1,999}){1,999}b", r"(?R)"])
@pytest.mark.integration
def test_a_hostile_pattern_is_skipped_and_the_rest_is_read(pattern, answers):
    results = MATRICES["jinja2"]
    hostile = replace(results, findings=[replace(finding, recognize=[pattern]) for finding in results.findings])
    [answer] = answers(hostile, ["a" * 80 + "!\n" + PASTES["pip-freeze"]])
    assert answer["verdict"] == "broken"
    assert "1 of the matrix's patterns could not be run on this text." in answer["text"]


@pytest.mark.parametrize(
    ("kind", "name", "value", "command"),
    [
        ("pip", "lib", "2; touch x", None),
        ("pip", "--index-url=x", "2", None),
        ("pip", "lib", "none", "pip uninstall -y lib"),
        ("pip", "lib", "latest", None),
        ("conda", "lib", "2", "conda install -c conda-forge lib=2"),
        ("conda", "lib", "none", "conda remove --force lib"),
        ("apt", "lib", "none", "sudo dpkg --remove lib"),
        ("apt", "lib", "1:2~b-1", "sudo apt-get install lib='1:2~b-1'"),
        ("env", "LIB", "it's $(x)", """export LIB='it'"'"'s $(x)'"""),
        ("env", "LIB", "none", "unset LIB"),
        ("env", "A;B", "2", None),
    ],
)
def test_a_fix_is_a_safe_command_or_none(kind, name, value, command, answers):
    info = {"lib": of(kind, name, ["1", value], recognize=("mine is (1)",))}
    results = made_up("m", {"lib": ["1", value]}, lambda own: failure() if own == "1" else {}, info)
    [fix] = answers(results, ["mine is 1"])[0]["fixes"]
    assert (fix["change"], fix["command"]) == ({"lib": value}, command)


def test_a_fix_unsets_a_variable(answers):
    info = {"zone": of("env", "TZ", ["UTC", "none"])}
    results = made_up("m", {"zone": ["UTC", "none"]}, lambda own: failure() if own == "UTC" else {}, info)
    assert [fix["text"] for fix in answers(results, ["TZ=UTC"])[0]["fixes"]] == ["Unset TZ."]


def test_results_with_no_measurement_say_so(answers):
    [answer] = answers(made_up("m", {"lib": ["1.0"]}, lambda _: None), ["lib 1.0"])
    assert (answer["verdict"], answer["text"]) == ("unknown", ["No cell of this matrix has been measured."])


def test_a_lucky_pass_is_neither_ok_nor_a_fix(answers):
    results = MATRICES["jinja2"]
    cells = [replace(cell, unconfirmed=cell.values["markupsafe"] == "2.0.1") for cell in results.cells]
    texts = ["jinja2==2.11.3\nmarkupsafe==2.0.1", "jinja2==2.11.3\nmarkupsafe==2.1.0"]
    lucky, broken = answers(replace(results, cells=cells), texts)
    assert lucky["verdict"] == "unknown"
    assert "too few times to rule out a flaky failure" in lucky["text"][0]
    assert [fix["change"] for fix in broken["fixes"]] == [{"jinja2": "3.0.3"}]


@pytest.mark.parametrize(
    ("summary", "same", "other"),
    [
        ("ValueError: bad shape of the input", "ValueError:\n\nbad shape of the input", "ValueError: bad size"),
        ("ImportError: No module named 'ab'", "ImportError: No module named ab", "ImportError: No module named 'ab.c'"),
        ("KeyError: 'name'", "E   KeyError: 'name'", "KeyError: 'name' or id"),
        ("Exit 3: nope", "nope", "nope again"),
        ("Exit 1: エラー: ファイルがありません", "エラー: ファイルがありません", "エラー: 権限がありません"),
        ("KeyError: 0", 'File "repro.py", line 7\nKeyError: 0', 'File "repro.py", line 7\nKeyError: name'),
        ("Exit 2: tool: bad flag --fast", "tool: bad flag --fast", "tool: bad flag --slow"),
        ("a.cc:3:5: error: 'nan' is not declared", "b.cc:9:1: error: 'nan' is not declared", "'inf' is not declared"),
        ("AssertionError at repro.py:7: assert ok", 'File "/a/repro.py", line 7\nAssertionError', "AssertionError"),
        ("t.py::test_a failed: assert 1 == 2", "FAILED tests/t.py::test_a - ass...", "FAILED tests/t.py::test_ab"),
        ("t.py::test_a failed: assert 1 == 2", "t.py::test_a FAILED", "FAILED test_docs.py::test_a"),
        ("a/t.py::test_a failed: assert ok", "FAILED t.py::test_a", "FAILED b/t.py::test_a"),
        ("t.py::test_a failed: assert ok", "FAILED t.py::test_a - assert ok", "FAILED t.py::test_a - KeyError: 'ok'"),
        ("t.py::test_a failed: assert ok", "E   assert ok\nFAILED t.py::test_a", "E   assert no\nFAILED t.py::test_a"),
        ("TypeError: f() got 2 values for 'x'", "TypeError: A.f() got 3 values for 'x'", "f() got 2 values for 'y'"),
        ("OSError: cannot map /a/b into memory", "OSError: cannot map /c d into memory", "OSError: cannot map /a/b"),
        ("IndexError: no item", 'File "C:\\a\\repro.py", line 7\nIndexError: no item', "IndexError: no item"),
    ],
)
def test_each_kind_of_summary_is_recognized_and_a_similar_error_is_not(summary, same, other, answers):
    results = made_up("m", {"lib": ["1.0"]}, lambda _: failure(summary, python_frames=["run (repro.py:7)"]))
    assert [answer["matched"] for answer in answers(results, [same, other])] == [True, False]


def _gdb(signal, function, library):
    return f"Program received signal {signal}.\n#0  0x00007f12 in {function} () from /env/{library}\n"


def test_a_frame_with_no_name_is_compared_by_its_library(answers):
    named = crash("spin", signal="SIGSEGV", symbols=[("libtop-1a2b3c4d.so.5", 90)])
    unnamed = crash("[libtop.so.5]", signal="SIGSEGV")
    texts = [
        _gdb("SIGSEGV", "??", "libtop.so.6"),
        _gdb("SIGSEGV", "??", "libother.so"),
        _gdb("SIGBUS", "??", "libtop.so"),
    ]
    texts.append("Signal: 11 (SEGV)\n#0  0x00007f12 n/a (libtop.so.6 + 0x1f2)")
    for cell, matches in ((named, False), (unnamed, True)):
        same, *others, dumped = answers(made_up("m", {"lib": ["1.0"]}, lambda _, cell=cell: cell), texts)
        assert same["matched"] == dumped["matched"] == matches
        assert matches or "is in the library of the known failure" in " ".join(same["text"])
        assert all(other["text"][0].startswith("Your crash is not the known one") for other in others)


@pytest.mark.parametrize(
    ("signal", "reports"),
    [
        ("SIGABRT", ["Abort trap: 6", "zsh: abort      python x.py", "Aborted (core dumped)"]),
        ("SIGSEGV", ["Segmentation fault: 11", "zsh: segmentation fault  python", "status=11/SEGV", "Exit Code: 139"]),
        ("SIGBUS", ["Bus error: 10"]),
        ("SIGILL", ["Illegal instruction: 4", "zsh: illegal hardware instruction  python"]),
        ("SIGTRAP", ["Trace/BPT trap: 5"]),
    ],
)
def test_a_shells_report_is_a_crash_with_its_signal(signal, reports, answers):
    def ask(known):
        results = made_up("m", {"lib": ["1.0"]}, lambda _: crash("spin", signal=known))
        return [answer["text"][0] for answer in answers(results, reports)]

    assert all(text.startswith("This resembles the known failure") for text in ask(signal))
    assert all(text.startswith(f'Your crash is not the known one: "{signal}"') for text in ask("SIGFPE"))


def test_an_abort_is_recognized_by_the_message_of_its_exception(answers):
    summary = "a.out died of SIGABRT in main: uncaught std::out_of_range: bad row index"
    results = made_up("m", {"lib": ["1.0"]}, lambda _: failure(summary, outcome=Outcome.CRASH, signal="SIGABRT"))
    log = "terminate called after throwing an instance of 'std::out_of_range'\n  what():  bad row index\nAborted"
    other = log.replace("row", "column")
    assert [answer["matched"] for answer in answers(results, [log, other])] == [True, False]
