"""The page's scripts and the command's modules must agree on everything, not only on the chosen cases."""

import json
import random
from itertools import product

import pytest

from envdoctor.check.data.page import build_page_data
from envdoctor.check.data.regex_compiler import compile_pattern
from envdoctor.util.regex import find_all
from envdoctor.util.versions import sort_key
from tests.check.cases import CASES
from tests.check.matrices import MATRICES, crash, failure, made_up, of


@pytest.mark.parametrize("name", MATRICES)
def test_both_give_the_same_answer_to_shuffled_pastes(name, in_python, in_browser):
    chance = random.Random(name)
    own = [line for case in CASES if case.matrix == name for line in case.text.splitlines()]
    every = [line for case in CASES for line in case.text.splitlines()]
    texts = [case.text for case in CASES]
    texts += ["\n".join(chance.choices(own, k=3) + chance.choices(every, k=2)) for _ in range(100)]
    assert in_browser(MATRICES[name], texts) == in_python(MATRICES[name], texts)


@pytest.mark.parametrize("seed", range(12))
def test_on_random_grids_ok_means_a_measured_pass_and_every_fix_passes(seed, in_python, in_browser):
    chance = random.Random(seed)
    axes = {name: ["1.0", "2.0", "3.0"] for name in ("a", "constructor", "7")}
    kinds = [{}, {}, {}, failure(), crash("f"), failure(flaky=True), None, {"outdated": True}][: 4 + seed % 5]
    results = made_up("m", axes, lambda *_: chance.choice(kinds), {n: of("pip", n, v) for n, v in axes.items()})
    rows = product([None, "1.0", "2.0", "2.5"], repeat=3)
    texts = ["\n".join(f"{name}=={value}" for name, value in zip(axes, row, strict=True) if value) for row in rows]
    answers = in_python(results, texts)
    assert in_browser(results, texts) == answers
    passing = [cell.values for cell in results.cells if cell.evidence and cell.outcome == "pass"]
    for answer in answers:
        assert (answer["verdict"] == "ok") == (answer["values"] in passing)
        if answer["cell"]:
            assert all(answer["values"] | fix["change"] in passing for fix in answer["fixes"])


def test_the_page_checks_values_chosen_from_its_selects(page):
    script = "([data, values]) => envdoctor.decide(JSON.parse(data), {values})"
    answer = page.evaluate(script, [json.dumps(build_page_data(MATRICES["edges"])), {"lib": "latest"}])
    assert (answer["verdict"], answer["cell"]) == ("ok", "lib=latest")


@pytest.mark.parametrize(
    ("order", "values"),
    [
        ("version", "1 1.0.0 v1.0.1 1.0a1 1.0rc2 1.0.dev3 1.0rc2.dev1 1.0.post1 1.0-1 1!0.1 1.0+cpu 1.0+2 1.10 1.9 x"),
        ("version", "5.0.0-alpha-20210401-158-ge1761 5.0.0-alpha 5.0.0 4.1.1-rc2-25-g97 1.14.1-dev20190412 2.1.x 1.0_"),
        ("debian", "1.0 1.0-1 1.0~rc1-1 1.0+dfsg-1 1:0.1 1.0a 1.0-1+deb12u1 1.0-1~bpo1 1.00 1.0.1 10 9-2-3 none"),
        ("time", "2023-09-30 2023-09-30T12:00:00Z 2023-09-30T13:00:00+02:00 2023-10-01 latest"),
    ],
)
def test_both_put_versions_in_the_same_order(page, order, values):
    pairs = list(product(values.split(), repeat=2))
    script = """([pairs, order]) => pairs.map(pair => pair.map(value => envdoctor.sortKey(value, order)))
        .map(([a, b]) => a === null || b === null ? null : envdoctor.compareKeys(a, b) > 0)"""
    ranks = ((sort_key(a, order), sort_key(b, order)) for a, b in pairs)
    expected = [None if a is None or b is None else a > b for a, b in ranks]
    assert dict(zip(pairs, page.evaluate(script, [pairs, order]), strict=True)) == dict(
        zip(pairs, expected, strict=True)
    )


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?i)TESSERACT (?P<version>\S+)",
        r"^g\+\+ .*?(\d+(?:\.\d+){1,2})$",
        r"\Atess|done\Z",
        r"(?<![\w/])tessdata(?!_)\b",
        r"(?x) caf \w  # a comment",
        r"(?s)4\.1.+?g",
        r"[^\W\d]{4,}?(?:_(best|fast))?\b",
        r"(?i:G)[]+-]+|\U0001F600.",
    ],
)
def test_a_python_pattern_finds_the_same_in_the_page(page, pattern):
    text = "tesseract 4.1.1\ng++ (Ubuntu) 7.3.0\ntessdata_best /tessdata tessdata café \U0001f600\U0001f600 done"
    script = "([programs, text]) => envdoctor.createRegexSearch({programs}, text).find(programs[0][0])"
    assert page.evaluate(script, [[[pattern, compile_pattern(pattern)]], text]) == list(find_all(pattern, text)) != []


@pytest.mark.parametrize("pattern", [r"(a)\1", r"\p{L}", r"[[:digit:]]", r"(?>a)", r"(a*)*", r"a{99999}", "("])
def test_a_pattern_that_the_page_would_misread_is_not_given_to_it(pattern):
    assert compile_pattern(pattern) is None
