"""The page's scripts and the command's modules must agree on everything, not only on the chosen cases."""

import random
from itertools import product

import pytest

from envdoctor.check.data.page import build_page_data, translate_pattern
from envdoctor.check.verdict.cells import make_sort_key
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
    script = "async data => decide(data, await readPaste(data, '', new Map([['lib', 'latest']])))"
    answer = page.evaluate(script, build_page_data(MATRICES["edges"]))
    assert (answer["verdict"], answer["cell"]) == ("ok", "lib=latest")
    answer = page.evaluate(script.replace("'latest'", "'unset'"), build_page_data(MATRICES["edges"]))
    assert (answer["verdict"], answer["values"]) == ("ok", {"lib": "none"})


@pytest.mark.parametrize(
    ("order", "values"),
    [
        ("version", "1 1.0.0 v1.0.1 1.0a1 1.0rc2 1.0.dev3 1.0rc2.dev1 1.0.post1 1.0+cpu 1.10 1.9 10.0 0.9"),
        ("version", "5.0.0-alpha-20210401-158-ge1761 5.0.0-alpha 5.0.0 4.1.1-rc2-25-g97 1.14.1-dev20190412 4.1.1"),
        ("debian", "1.1-1 1.1~rc1-1 1:0.1 1.1-1+deb12u1 1.1-1~bpo1 1.1.1-1 1.1.1w-1 10"),
        ("time", "2023-09-30 2023-10-01 2024-01-01T12:00:00Z"),
    ],
)
def test_both_put_versions_in_the_order_of_their_package_manager(page, order, values):
    values = values.split()
    keys = [make_sort_key(value) for value in values]
    script = "([data, values]) => values.map(value => makeSortKey(data, value))"
    assert page.evaluate(script, [build_page_data(MATRICES["edges"]), values]) == keys
    wrong = []
    for a, b in product(values, repeat=2):
        if (make_sort_key(a) < make_sort_key(b)) != (sort_key(a, order) < sort_key(b, order)):
            wrong.append((a, b))
    assert wrong == []


def find_in_page(page, pattern, text):
    script = """async ([pattern, regExp, text]) => {
        const search = new RegexSearch({patterns: [[pattern, regExp]]});
        const found = await search.findAll([pattern], text);
        search.stop();
        return search.skipped.size ? null : found;
    }"""
    return page.evaluate(script, [pattern, translate_pattern(pattern), text])


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?i)TESSERACT (?P<version>\S+)",
        r"^g\+\+ .*?(\d+(?:\.\d+){1,2})$",
        r"\Atess|done\Z",
        r"(?<![\w/])tessdata(?!_)\b",
        r"(?P<digit>\d)\.(?P=digit)|a{,2}f",
        r"(?s)4\.1.+?g",
        r"[^\W\d]{5,}?(?:_(best|fast))?\b",
        r"g[]+-]+",
    ],
)
def test_a_python_pattern_finds_the_same_in_the_page(page, pattern):
    text = "tesseract 4.1.1\ng++ (Ubuntu) 7.3.0\ntessdata_best /tessdata tessdata café \U0001f600\U0001f600 done"
    assert find_in_page(page, pattern, text) == list(find_all(pattern, text)) != []


@pytest.mark.parametrize("pattern", [r"\p{L}", r"[[:digit:]]", r"(?>a)", r"(?x) a", r"\U00000061", "a{e<=1}", "("])
def test_a_pattern_that_the_page_would_misread_is_skipped(page, pattern):
    assert find_in_page(page, pattern, "a 1") is None
