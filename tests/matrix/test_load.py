import codecs
import logging
import sys
from pathlib import Path

import pytest

import envdoctor
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.load import load, locate
from envdoctor.matrix.model import Expectation, Probe
from envdoctor.outcome import Outcome
from tests.matrix.reading import build_recipe, expand_cells, expand_ids, list_errors, parse_matrix, write

ORDINARY = "title: Crème\naxes:\n  python: [3.9, 3.10]\n  é: [ü]\nrun: |\n  echo {{ é }}\n  echo {{ python }}\n"


def test_every_scalar_is_the_text_that_was_typed():
    typed = ["3.10", "no", "on", "010", "2023-09-30", "null", "1e3", "0x10", "1_000"]
    assert expand_ids(f"run: x\naxes: {{a: [{', '.join(typed)}]}}") == [f"a={text}" for text in typed]


def test_an_empty_value_or_a_tilde_is_not_set():
    recipe = build_recipe("run: x\nbuild:\ntimeout: ~\napt: [~]\nenv: {A: ~, B: '', C: '~'}\naxes:\nexpect:")
    assert (recipe.build, recipe.timeout, recipe.environment.apt) == (None, 600, ())
    assert recipe.env == {"B": "", "C": "~"}


def test_a_bare_item_is_a_list_of_one():
    matrix = parse_matrix("run: x\nlinks: https://example.org\naxes: {a: 1}\nexpect: {outcome: fail, when: {a: 1}}")
    assert matrix.links == ("https://example.org",)
    assert matrix.expect == (({"a": ["1"]}, Expectation((Outcome.FAIL,))),)


def test_anchors_and_merges_with_own_keys_and_earlier_sources_winning():
    recipe = build_recipe("x-a: &a {A: a, B: a}\nx-b: &b {B: b, C: b, D: b}\nenv: {D: own, <<: [*a, *b]}\nrun: x")
    assert recipe.env == {"A": "a", "B": "a", "C": "b", "D": "own"}


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + ORDINARY.encode(),
        ORDINARY.replace("\n", "\r\n").encode(),
        ORDINARY.replace("\n", "\r").encode(),
        ORDINARY.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + ORDINARY.encode("utf-16-be"),
        f"---\n{ORDINARY}...\n".encode(),
        f"# about\n\n{ORDINARY}---\n".encode(),
    ],
)
def test_files_as_editors_save_them(data):
    assert expand_cells(data) == expand_cells(ORDINARY)
    assert expand_cells(data)[1].recipe.run == "echo ü\necho 3.10\n"


def test_a_folded_line_may_hold_a_dash():
    assert build_recipe("run: tar cf - x |\n  tar xf -").run == "tar cf - x | tar xf -"


def test_expectations_and_probes():
    matrix = parse_matrix("""
        run: x
        axes:
          a: {values: [1], title: Aye, probe: {run: a -V, match: 'a (\\S+)'}, recognize: 'a-(\\d)'}
        expect:
          - {when: {a: "<5"}, outcome: [crash, timeout], signal: segv, frame: f, output: o, recognize: r,
             note: n, fix: x, link: "https://example.org"}
          - outcome: any
    """)
    axis = matrix.axes["a"]
    assert (axis.title, axis.probe, axis.recognize) == ("Aye", Probe("a -V", r"a (\S+)"), (r"a-(\d)",))
    assert [expectation for _, expectation in matrix.expect] == [
        Expectation((Outcome.CRASH, Outcome.TIMEOUT), "SIGSEGV", "f", "o", ("r",), "n", "x", "https://example.org"),
        Expectation(),
    ]


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [("my repro/é.yaml", "", "é"), ("my repro/matrix.yaml", "", "my repro"), ("a.yaml", "name: b", "b")],
)
def test_name(file, text, name):
    write(file, f"run: x\n{text}")
    assert load(file).name == name


def test_a_path_comes_before_the_matrices_folder_which_is_announced(caplog):
    caplog.set_level(logging.INFO, "envdoctor.matrix.load")
    write("matrices/a.yaml")
    assert locate("a.yaml") == Path("matrices/a.yaml")
    assert caplog.messages == ["Using matrices/a.yaml"]
    write("a.yaml")
    assert locate("a.yaml") == Path("a.yaml")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("numpi.yaml", 'Did you mean "numpy.yaml"'),
        (".", "Is a directory"),
        ("x" * 300, "too long" if sys.version_info < (3, 14) else "No matrix file"),
    ],
)
def test_a_file_that_cannot_be_read(file, message):
    write("numpy.yaml")
    with pytest.raises(EnvdoctorError, match=message):
        load(file)


def test_the_size_limit():
    write("big.yaml", "run: x\n#".ljust(1 << 20))
    assert load("big.yaml").name == "big"
    write("big.yaml", "run: x\n#".ljust((1 << 20) + 9))
    with pytest.raises(EnvdoctorError, match="1,048,585 bytes, and the limit is 1,048,576"):
        load("big.yaml")


def test_the_depth_limit():
    assert expand_ids("run: x\nx-a: " + "[" * 49 + "]" * 49) == [""]
    assert list_errors("run: x\nx-a: " + "[" * 50 + "]" * 50) == ["2:55: this is nested 51 deep, and the limit is 50."]
    assert "deep, and the limit is 50." in list_errors("run: x\nx-a: " + "[" * 100_000)[0]
    chain = "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 60))
    assert list_errors(f"x-0: &a0 x\n{chain}") == ["51:13: this is nested 51 deep, and the limit is 50."]


def test_the_node_limit():
    laughs = "".join(f"x-{n}: &a{n} [{f'*a{n - 1},' * 10}]\n" for n in range(1, 12))
    (error,) = list_errors(f"x-0: &a0 x\n{laughs}")
    assert "to 1,111,111 nodes, and the limit is 1,000,000" in error


@pytest.mark.parametrize(
    "text",
    [
        "timeout: banana",
        "timeout: '{{ a }}'\naxes: {a: [1, banana]}",
        "timeout: '{{ a }}'\naxes: {a: [1, banana], b: DIGITS, c: DIGITS, d: DIGITS, e: DIGITS, f: DIGITS, g: DIGITS}",
    ],
)
def test_the_api_checks_the_cells_too(text):
    Path("m.yaml").write_text("run: x\n" + text.replace("DIGITS", str(list(range(10)))))
    with pytest.raises(envdoctor.EnvdoctorError, match='got "banana"'):
        envdoctor.load("m.yaml")


def test_the_api_accepts_an_error_in_an_excluded_cell():
    Path("m.yaml").write_text("run: x\naxes: {a: {values: {good: , bad: {files: absent}}}}\nexclude: {a: bad}")
    assert list(envdoctor.load("m.yaml").axes) == ["a"]
