import pytest

from envdoctor.matrix.errors import MatrixError
from tests.matrix.reading import list_errors, parse_matrix, write

SHA = "a" * 64
AXIS = "run: x\naxes:\n  a: "
TWO = "run: x\naxes: {a: [1, 2]}\n"
FOUND = "axes:\n  n: {pip: n, discover: {last: 2}}\n"

# Each has exactly one error: its text, the position, and words of the message.
ONE_ERROR = [
    ("", "1:1", "this file is empty"),
    ("- a", "1:1", "not a mapping"),
    ("python: 3.11", "1:1", 'there is no "run"'),
    ("run: ' '", "1:1", 'there is no "run"'),
    ("axes: {a: {values: {1: {run: x}, 2: }}}", "1:1", "First in cell a=2"),
    ("run: x\n---\nrun: y", "2:1", "a second YAML document"),
    ("```yaml\nrun: x\n```", "1:1", "Markdown fence"),
    ("run: x\nrun: y", "2:1", 'repeated key "run", first on line 1'),
    ("run: x\naxes:\n\ta: [1]", "3:1", "a tab indents"),
    ("run: x\n python: 3.11", "2:8", "indent is off"),
    ("run: x\naxes:\n  a: [1]\n b: [2]", "4:2", "indent matches"),
    ("run: x\npip:\n  - a\n   - b", "4:4", "a stray indent"),
    ("run: x\npip:\n\xa0\xa0- a\n\xa0\xa0- b", "3:1", "no-break spaces"),
    ("run: x\naxes:\n\xa0\xa0a: [1]", "3:1", "no-break spaces"),
    ("run: x\npython:3.11\nbuild: y", "3:1", "space after the colon"),
    ("run: x\nenv: {A: b", "3:1", "from line 2"),
    ('run: x\noutput: "\\d"', "2:10", "single quotes"),
    ("run: caf\xe9 x".encode("latin-1"), "1:10", "not UTF-8"),
    ('run: "\\0"', "1:6", "NUL"),
    ("run: {{ x }}", "1:6", "in quotes"),
    ("run: {{ x }} -v", "1:6", "in quotes"),
    ("run: x\npip: [a=={{ v }}]", "2:10", "in quotes"),
    ("run: ! grep x y", "1:6", "as a tag"),
    ("run: *a", "1:6", 'no anchor "&a"'),
    ("run: x\nx-a: &a [*a]", "2:10", "cycle"),
    ("run: x\nenv: {<<: a}", "2:11", "merges mappings only"),
    ("run: [a, b]", "1:6", "not a list"),
    ("run:\n  echo a: b", "2:3", "in quotes"),
    ("rnu: x", "1:1", 'Did you mean "run"'),
    ("command: x", "1:1", 'Did you mean "run"'),
    ("run: echo {{ a }}\nmatrix: {a: [1]}\nexclude: {a: 1}", "2:1", 'Did you mean "axes"'),
    ("run: echo {{ a }}\nvarz: {a: 1}", "2:1", 'Did you mean "vars"'),
    ("run: x\nvalues: [1]", "2:1", "belongs under an axis"),
    ("run: x\nenv: A=b", "2:6", "expected a mapping"),
    ("run: x\nenv: {A B: c}", "2:12", "expected a variable name"),
    ("run: x\nname: a/b", "2:7", "cannot name a folder"),
    ("run: x\nname: ..", "2:7", "cannot name a folder"),
    ("run: x\nlinks: javascript:alert(1)", "2:8", "expected an http or https URL"),
    ("run: x\ntimeout: soon", "2:10", "expected a duration"),
    ("run: x\ntimeout: 0", "2:10", "above zero"),
    ("run: x\nmemory: 512", "2:9", "expected a size"),
    ("run: x\nnetwork: maybe", "2:10", 'expected true or false, got "maybe"'),
    ("run: x\nrepeat: 0", "2:9", "expected a whole number"),
    ("run: x\nas_of: 30/09/2023", "2:8", "not a date"),
    ("run: x\nas_of: 0001-01-01", "2:8", "1970 or later"),
    ("run: x\nplatform: windows/amd64", "2:11", "linux/amd64"),
    ("run: x\noutput: (", "2:9", "not a regular expression"),
    ("run: x\napt: [~, make, a b]", "2:16", "one Debian package"),
    ("run: x\nconda: bioconda::x", "2:8", "conda-forge"),
    ("run: x\npip: numpy pandas", "2:6", "not one requirement"),
    ("run: x\npip: [numpy>=1,<2]", "2:16", "Quote one that has a comma"),
    ("run: x\ndockerfile: |\n  from debian", "2:13", "cannot have FROM"),
    ("run: x\nfiles: repr.py", "2:8", 'Did you mean "repro.py"'),
    ("run: x\nfiles: sub\\repro.py", "2:8", "Write / between"),
    ("run: x\nfiles: [repro.py, sub/repro.py]", "2:19", 'would both be "repro.py"'),
    ("run: x\nfiles: {../a: repro.py}", "2:15", "not inside the working folder"),
    ("run: x\nsources: {/a: repro.py}", "2:15", "not inside the working folder"),
    ("run: x\nfiles: [{a: repro.py}]", "2:9", "paths only"),
    ("run: x\nfiles: {a: {url: 'https://example.org/a'}}", "2:12", "{url, sha256}"),
    (f"run: x\nfiles: {{a: {{url: 'https://example.org/a', sha265: {SHA}}}}}", "2:43", 'Did you mean "sha256"'),
    ("run: x\nfiles: {a: {git: 'https://example.org/a', ref: v1}}", "2:12", "a path or {url, sha256}"),
    ("run: x\nsources: {a: {git: --upload-pack=x, ref: v1}}", "2:14", "expected a git remote"),
    ("run: x\nsetup: ['a', '{{ b }}']", "2:14", 'undefined name "b"'),
    ("run: echo {{ 1 + }}", "1:6", "bad template"),
    ("run: echo ${{ matrix.a }}", "1:6", "GitHub Actions"),
    ("run: echo {{ ''.__class__ }}", "1:6", "unsafe"),
    ("run: echo {{ '\\0' }}", "1:6", "NUL"),
    ("run: echo {{ '\\ud800' }}", "1:6", "template failed"),
    ("run: x\nvars: {v: '{{ w }}'}\npython: '{{ v }}'", "2:11", 'undefined name "w"'),
    ("run: echo {{ g }}\naxes: {g++: [7]}", "1:6", 'cell["g++"]'),
    (TWO + "files: '{{ a }}.py'", "3:8", 'no file or folder "1.py"'),
    (TWO + "build: '{{ b }}'", "3:8", 'undefined name "b"'),
    (AXIS + "{valeus: [1]}\nexclude: {a: 1}", "3:7", 'unknown key "valeus" in axis "a". Did you mean "values"?'),
    (AXIS + "{1.0: {pip: x}}", "3:7", 'Values go under "values"'),
    (AXIS + "{values: [1], timeout: 5}", "3:20", "belongs at the top level"),
    (AXIS + "[]", "3:3", "has no values"),
    (AXIS + "[1, 2, 1]", "3:13", "listed twice"),
    (AXIS + "[1, ~]", "3:10", "this value is empty"),
    (AXIS + "[{1: {pip: x}}]", "3:7", "holds text only"),
    (AXIS + "{values: {1: {pipp: x}}}", "3:20", 'in value "1" of axis "a"'),
    (AXIS + "{pip: a, env: A, values: [1]}", "3:3", "both pip and env"),
    (AXIS + "{pip: a==1, values: [1, 2]}", "3:12", "with no version"),
    (AXIS + "{pip: a, values: [1, main]}", "3:27", '"a==main" is not one requirement'),
    (AXIS + "{values: [1], probe: {run: x}}", "3:27", '"match" is missing in probe'),
    (AXIS + "{values: [1], probe: {run: x, mach: (y)}}", "3:36", 'Did you mean "match"'),
    (AXIS + "{values: [1], probe: {run: x, match: y}}", "3:43", "has no group"),
    (AXIS + "{discover: {last: 1}}", "3:7", "discover needs a package"),
    (AXIS + "{pip: a, discover: {range: '19'}}", "3:33", "not a range"),
    (AXIS + "{pip: a, discover: {each: patch}}", "3:32", "release, minor, major"),
    (AXIS + "{pip: a, values: [1], discover: {}}", "3:28", '"values" or "discover"'),
    (AXIS + "[1]\n  include:\n    - {a: 1, b: 2}\nbuild: '{{ b }}'", "4:3", "belongs at the top level"),
    ("run: x\naxes:\n  python: [3.11, three]", "3:18", "expected a Python version"),
    ("run: x\naxes:\n  python:\n    values:\n      three: {pip: a}", "5:7", "expected a Python version"),
    ("run: x\naxes: {python: [3.11]}\ninclude: {python: three}", "3:19", "expected a Python version"),
    (AXIS + "{values: {1: {python: 3.9}}}\n  python: [3.9, 3.10]", "4:17", 'axes "a" and "python" give "python"'),
    (AXIS + "{env: V, values: [1]}\n  b: {env: V, values: [1, 2]}", "4:27", 'axes "a" and "b" give "env.V"'),
    (TWO + "exclude: {b: 1}", "3:11", 'unknown axis "b"'),
    (TWO + "exclude: {a: [1, 3]}", "3:18", 'has no value "3"'),
    (TWO + "exclude: {a: '<x'}", "3:14", "not a range"),
    (TWO + "exclude: {a: []}", "3:14", "lists no value"),
    (TWO + "exclude: [{}]", "3:11", "drop every cell"),
    (TWO + "exclude: [{a: {b: 1}}]", "3:15", "expected text"),
    (TWO + "exclude: {b: 1}\ninclude: {b: 1}", "3:11", "include adds it"),
    (TWO + "exclude:\n  - a: >=2", "4:9", "range in quotes"),
    (TWO + "exclude:\n  - a: >1\n", "4:8", "range in quotes"),
    (TWO + "expect: [{when: {a: 1}}]", "3:10", '"outcome" is missing'),
    (TWO + "expect: [{outcome: crsh}]", "3:20", 'Did you mean "crash"'),
    (TWO + "expect: [{outcome: crash, signal: SIGSEG}]", "3:35", 'Did you mean "SIGSEGV"'),
    (TWO + "expect: [~, {outcome: fail, when: {a: 3}}]", "3:39", 'has no value "3"'),
]


@pytest.fixture(autouse=True)
def repro(in_an_empty_folder):
    write("repro.py", "one")
    write("sub/repro.py", "another")


@pytest.mark.parametrize(("text", "position", "words"), ONE_ERROR)
def test_one_error_gives_one_message_at_its_position(text, position, words):
    error, *further = list_errors(text)
    assert further == []
    assert words in error
    assert error.startswith(f"{position}: ")


def test_all_errors_come_at_once_in_the_order_of_the_file():
    errors = list_errors("""
        pyton: 3.11
        timeout: soon
        files: absent.py
        axes:
          numpy: {pip: numpy, valeus: [1.26.4]}
          opt: [-O0, -O0]
        build: cc {{ opts }}
        exclude:
          - {nmupy: 1}
        expect:
          - {outcome: boom, when: {opt: -O0}}
    """)
    positions = ["1:1", "1:1", "2:10", "3:8", "5:23", "6:14", "7:8", "9:6", "11:15"]
    assert [error.split(": ")[0] for error in errors] == positions


def test_a_long_list_of_errors_is_shortened():
    errors = list_errors("".join(f"key{number}: 1\n" for number in range(20_000)))
    assert (len(errors), errors[-1]) == (201, "… and more.")


def test_quoted_text_cannot_break_a_line_or_send_terminal_codes():
    assert list_errors('run: x\ntimeout: "\\e[2J\\n"')[0].endswith('got "\\x1b[2J\\n".')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", 'there is no "run"'),
        ("run: echo {{ n }} {{ m }}", 'undefined name "m"'),
        ("run: x\nfiles: absent.py", "no file or folder"),
        ("run: x\npython: three", "expected a Python version"),
        ("run: echo {{ n }} {{ cell['g++'] }}", "undefined name"),
        ("run: x\ndockerfile: \"{% include 'absent.j2' %}\"", "no fragment"),
        ("  python: [3.9]\n  b: {values: {1: {python: 3.8}}}\nrun: x", "different values"),
        ("  b: [soon]\nrun: x\ntimeout: '{{ b }}'", "expected a duration"),
        ("run: x\nfiles: absent.py\nexclude: {n: '<1'}\ninclude: {n: 1.0, a: b}", "no file or folder"),
    ],
)
def test_errors_show_before_an_index_is_asked(text, words):
    with pytest.raises(MatrixError, match=words) as raised:
        parse_matrix(FOUND + text)
    assert len(str(raised.value).splitlines()) == 1


@pytest.mark.parametrize(
    "text",
    [
        "run: echo {{ n.split('.')[2] }}",
        "run: x\nvars: {patch: '{{ n }}.diff'}\nfiles: '{{ patch }}'",
        "run: x\nfiles: '{{ cell[\"n\"] }}.diff'",
        "  b: [1]\nrun: echo {{ b }} {{ flag }}\ninclude: {n: 1.0, flag: x}",
        "  b: {values: {1: {run: x}, 2: }}\nexclude: {b: 2, n: '>=1'}",
        "  b: [old]\nrun: echo {{ {'old':'-x'}[b] }} {{ {'2.0':'-y'}[n] }}",
        "run: echo {{ cell['for' ~ n] }}\nvars: {for2: x}",
        "run: x\ndockerfile: \"{% include n ~ '.j2' %}\"",
        "run: x\nexpect: {when: {n: 1.2.3}, outcome: fail}",
    ],
)
def test_what_depends_on_the_versions_waits_for_them(text):
    assert parse_matrix(FOUND + text).axes["n"].open
