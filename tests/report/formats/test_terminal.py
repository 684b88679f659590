import io

import pytest

from envdoctor.report.formats.terminal import print_results
from envdoctor.results.model import Lock
from tests.report.samples import CRASH, IMPORT_ERROR, every_state, full_of_markup, matrix, night, store, tesseract


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(results, stream=None):
    stream = io.StringIO() if stream is None else stream
    print_results(results, stream)
    return stream.getvalue()


def test_grid_findings_fix_and_verdict():
    lines = printed(tesseract()).splitlines()
    assert lines[3:6] == [
        "  tesseract \\ model   system      tessdata    tessdata_fast   tessdata_best   none",
        "  4.1.1               ✕ SIGSEGV   ✕ SIGSEGV   ✕ SIGSEGV       ✓ pass          ✓ pass",
        "  5.3.0               ✕ fail      ✕ fail      ✕ fail          ✓ pass          ✓ pass",
    ]
    assert any(line.startswith("✕ Crashes when tesseract is 4.1.1 and model is") for line in lines)
    assert "    Fix: Start from the tessdata_best model of your language." in lines
    assert "    → Change model to tessdata_best (passes for all 3)" in lines
    assert lines[-1] == "9 of 15 configurations are broken (3 crash, 6 fail, 6 pass, all as expected)"


def test_a_fix_names_the_package_that_is_on_no_axis():
    def rule(as_of):
        return (IMPORT_ERROR | {"lock": Lock(pip={"werkzeug": "3.0.0"})}) if "10" in as_of else good

    good = {"lock": Lock(pip={"werkzeug": "2.3.7"})}
    text = printed(matrix({"as_of": ["2023-09-29", "2023-10-01"]}, rule))
    assert "→ Change as_of to 2023-09-29 (passes); with it: werkzeug 3.0.0 → 2.3.7" in text


def test_a_fix_does_not_list_packages_that_only_follow_the_axis():
    def rule(gxx):
        lock = Lock(conda={"gxx_impl": f"{gxx}.0", "binutils": f"2.{gxx[0]}"})
        return {"lock": lock} | (CRASH if gxx == "8.5" else {})

    assert "(passes); with it: binutils 2.8 → 2.7\n" in printed(matrix({"gxx": ["7.5", "8.5"]}, rule))


def test_a_fix_is_not_claimed_where_it_was_not_measured():
    axes = {"lib": ["1", "2"], "python": ["3.11", "3.12"]}
    results = matrix(axes, lambda lib, python: CRASH if lib == "1" else {} if python == "3.11" else None)
    assert "→ Change lib to 2 (passes for 1 of these 2)" in printed(results)


def test_each_state_reads_differently():
    lines = printed(every_state()).splitlines()
    assert [" ".join(line.split()) for line in lines[4:8]] == [
        "a ✓ pass ✕ SIGSEGV !~ ∅ uninstallable",
        "b ? unavailable ✓ pass * ↻ outdated",
        "c ? error – excluded … pending",
        "d ✓ pass ! · not measured · not measured",
    ]
    assert {"∅ Cannot be installed: lib a, tool 3", "✓ Passes, though expected not to: lib d, tool 1"} <= set(lines)


def test_a_regression_names_both_builds(tmp_path):
    store(tmp_path, night(2))
    assert "Last good: widget 1.0.dev2 · First bad: widget 1.0.dev3" in printed(store(tmp_path, night(3)))


@pytest.mark.parametrize(
    ("no_color", "term", "coloured"), [("", "xterm", True), ("1", "xterm", False), ("", "dumb", False)]
)
def test_colour_is_for_terminals_that_want_it(monkeypatch, no_color, term, coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", term)
    assert ("\x1b[" in printed(tesseract(), Terminal())) == coloured


@pytest.mark.parametrize("columns", [40, 60])
def test_a_narrow_terminal_gets_every_cell_unwrapped(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("NO_COLOR", "1")
    grid = printed(tesseract(), Terminal()).partition("✕ Crashes")[0]
    assert max(map(len, grid.splitlines())) <= columns
    assert (grid.count("SIGSEGV"), grid.count("fail"), grid.count("pass")) == (3, 6, 6)


def test_users_text_cannot_add_control_codes_or_lines():
    text = printed(full_of_markup("a\x1b[2J\x1b]0;title\x07\n::error::b"))
    assert "a ::error::b" in text
    assert all(line.isprintable() and not line.lstrip().startswith("::") for line in text.splitlines())


def test_an_ascii_stream_gets_ascii_glyphs():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_results(tesseract(title="Größe"), stream)
    assert b"x SIGSEGV       + pass" in stream.buffer.getvalue()


def test_a_large_matrix_prints_little():
    axes = {"a": list(map(str, range(50))), "b": list(map(str, range(40)))}
    text = printed(matrix(axes, lambda a, b: {"outcome": "fail", "summary": a} if b == "7" else {}))
    assert "The grid of 2,000 configurations" in text
    assert "38 more findings" in text
    assert text.count("\n") < 120
