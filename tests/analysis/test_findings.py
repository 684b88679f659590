import random
from itertools import product

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.matrix.model import AxisTarget, Expectation
from envdoctor.results.model import AxisInfo, ValueInfo
from tests.analysis.grids import build_results, cell, grid, line

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def texts(results):
    return [finding.text for finding in analyze(results).findings]


def holds(when, values):
    return all(values[axis] in chosen for axis, chosen in when.items())


def assert_sound(results):
    """Findings cover every failing cell, and each covers only its own failure, with honest counts."""
    covered = set()
    evidence = [cell for cell in results.cells if cell.evidence]
    for finding in analyze(results).findings:
        under = [cell for cell in evidence if holds(finding.when, cell.values)]
        assert {(cell.outcome, cell.signature) for cell in under} == {(finding.outcome, finding.signature)}
        assert finding.cells == len(under)
        everything = product(*(finding.when.get(axis, values) for axis, values in results.axes.items()))
        assert finding.untested == len(list(everything)) - len(under)
        covered |= {cell.id for cell in under}
    assert covered == {cell.id for cell in evidence if cell.outcome.failure}


@pytest.mark.parametrize(
    ("behaviours", "condition"),
    [
        ("1.9:fail 1.10:fail 1.11:pass", "v is ≤ 1.10"),
        ("1.11:fail 1.9:pass 1.10:fail", "v is ≥ 1.10"),
        ("1:pass 2:fail 3:fail 4:fail 5:pass", "v is 2 to 4"),
        ("1:pass 2:fail 3:fail 4:pass", "v is 2 or 3"),
        ("1:fail 2:fail 3:pass 4:fail 5:fail", "v is ≤ 2 or ≥ 4"),
        ("1:pass 2:fail", "v is 2"),
        ("1:uninstallable 2:fail 3:fail 4:pass", "v is 2 or 3"),
        ("1:pass 2:fail 3:fail 4:unavailable", "v is 2 or 3"),
        ("1:pass 2:fail 3:fail latest:pass", "v is 2 or 3"),
        ("1:pass 2:fail 3:fail latest:fail", "v is ≥ 2 or latest"),
        ("0.9:fail 1.0:fail 1.0.0:pass", "v is 0.9 or 1.0"),
        ("c:fail a:fail d:pass b:fail", "v is c, a or b"),
    ],
)
def test_ranges_claim_only_what_was_measured(behaviours, condition):
    assert texts(line(behaviours)) == [f"Fails when {condition}"]


def test_a_range_spans_an_untested_value_and_counts_it():
    [finding] = analyze(line("1:pass 2:crash 3:unavailable 4:crash")).findings
    assert (finding.text, finding.when) == ("Crashes when v is ≥ 2", {"v": ["2", "3", "4"]})
    assert (finding.cells, finding.untested) == (2, 1)


def test_a_range_does_not_span_another_failure():
    assert texts(line("1:fail:a 2:fail:b 3:fail:a 4:pass")) == ["Fails when v is 1 or 3", "Fails when v is 2"]


def test_cells_without_a_result_get_no_findings():
    assert texts(line("1:uninstallable 2:unavailable 3:error 4:pass")) == []
    assert texts(build_results({"v": ["1"]}, [cell({"v": "1"}, "crash", outdated=True)])) == []


def test_cells_without_a_result_do_not_make_an_axis_matter():
    results = grid({"a": "1 2", "b": "x y"}, lambda a, b: "uninstallable" if (a, b) == ("2", "y") else a == "2")
    [finding] = analyze(results).findings
    assert (finding.when, finding.untested) == ({"a": ["2"]}, 1)


def test_a_failure_everywhere_names_no_axis():
    assert texts(line("1:timeout 2:timeout")) == ["Times out in every measured configuration"]
    assert texts(build_results({}, [cell({}, "oom")])) == ["Runs out of memory in every measured configuration"]


def test_three_axes_interact_and_a_fourth_does_not_matter():
    axes = {"a": "1 2 3", "idle": "p q", "b": "x y", "c": "1 2 3"}
    results = grid(axes, lambda a, _, b, c: a > "1" and b == "y" and c < "3")
    assert texts(results) == ["Fails when a is ≥ 2 and b is y and c is ≤ 2"]


def test_two_causes_of_one_failure():
    results = grid({"a": "1 2 3", "b": "x y", "c": "p q"}, lambda a, b, c: a == "1" or (b, c) == ("y", "q"))
    assert texts(results) == ["Fails when a is 1", "Fails when b is y and c is q"]


def test_a_failure_that_hides_another_narrows_its_condition():
    results = grid({"a": "1 2 3", "b": "x y"}, lambda a, b: "crash" if a == "1" else b == "y")
    assert texts(results) == ["Crashes when a is 1", "Fails when a is ≥ 2 and b is y"]


def test_a_variable_that_is_none_is_unset():
    info = {"v": AxisInfo(values={"none": ValueInfo(AxisTarget("env", "V"))})}
    assert texts(line("none:fail python:pass", axis_info=info)) == ["Fails when v is unset"]


def test_flaky_cells_fail_sometimes():
    cells = [cell({"v": "1"}, "crash", flaky=True), cell({"v": "2"}, "pass")]
    assert texts(build_results({"v": ["1", "2"]}, cells)) == ["Sometimes crashes when v is 1"]


def test_included_cells_may_lack_an_axis_or_differ_only_in_an_added_key():
    cells = [cell({"a": "1", "b": "x"}, "pass"), cell({"a": "1"}, "crash")]
    cells += [cell({"a": "2", "flag": "on"}, "fail"), cell({"a": "2", "flag": "off"}, "pass")]
    found = texts(build_results({"a": ["1", "2"], "b": ["x"]}, cells))
    assert found == ["Crashes when a is 1 and b is not given", "Fails when flag is on"]


@pytest.mark.parametrize(("expected", "note"), [(True, "Known."), (False, None)])
def test_a_note_explains_only_the_failure_that_it_expects(expected, note):
    results = line("1:crash 2:pass", expectations=[Expectation(note="Known.")])
    cells = [replace(results.cells[0], expectation=0, expected=expected), results.cells[1]]
    assert analyze(replace(results, cells=cells)).findings[0].note == note


@st.composite
def planted(draw, rules):
    sizes = draw(st.lists(st.integers(2, 4), min_size=2, max_size=5))
    axes = {name: [str(number) for number in range(size)] for name, size in zip("abcde", sizes, strict=False)}

    def rule():
        names = draw(st.lists(st.sampled_from(list(axes)), min_size=1, max_size=3, unique=True))
        some = {name: st.sets(st.sampled_from(axes[name]), min_size=1, max_size=len(axes[name]) - 1) for name in names}
        return {name: sorted(draw(values)) for name, values in some.items()}

    return axes, [rule() for _ in range(rules)]


def measured(axes, rules, *, holes=0.0):
    chance = random.Random(str(rules))

    def behaviour(*values):
        if chance.random() < holes:
            return chance.choice([None, "uninstallable", "unavailable"])
        return any(holds(rule, dict(zip(axes, values, strict=True))) for rule in rules)

    return grid({name: " ".join(values) for name, values in axes.items()}, behaviour)


@seeded
@given(planted(rules=1))
def test_a_planted_rule_is_recovered(plant):
    assert [finding.when for finding in analyze(measured(*plant)).findings] == plant[1]


@seeded
@given(planted(rules=2))
def test_two_planted_rules_need_no_more_than_two_findings(plant):
    findings = analyze(measured(*plant)).findings
    assert len(findings) <= 2
    assert {axis for finding in findings for axis in finding.when} <= {axis for rule in plant[1] for axis in rule}
    assert_sound(measured(*plant))


@seeded
@given(planted(rules=1), st.sampled_from([0.1, 0.3, 0.6]))
def test_missing_cells_never_make_a_planted_rule_longer(plant, holes):
    results = measured(*plant, holes=holes)
    findings = analyze(results).findings
    assume(findings)
    assert len(findings) == 1
    assert len(findings[0].when) <= len(plant[1][0])
    assert_sound(results)


def test_findings_for_random_failures_are_correct():
    chance = random.Random(1)
    behaviours = ["pass", "pass", "fail:a", "fail:b", "crash", "unavailable", None]
    assert_sound(grid(dict.fromkeys("abcde", "1 2 3 4"), lambda *_: chance.choice(behaviours)))
