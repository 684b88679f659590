"""The confirmation stage, on the fake engine. The simulations are seeded."""

import random
import signal

import pytest

from envdoctor import read_results
from envdoctor.errors import Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.runner import confirm
from envdoctor.runner.run import Interrupted
from envdoctor.search.chance import MAX_ATTEMPTS
from tests.support.fake_engine import FakeEngine

GRID = "axes: {lib: ['1.0', '1.1', '1.2', '1.3'], opt: [O0, O1, O2]}\nrun: '{{ lib }} {{ opt }}'\n"
NEW_LIB = {"lib": ["1.2", "1.3"]}
SEEDS = range(20)

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("no_site")]


def by_chance(seed, old=0.0, new=0.0, outcomes=("fail",)):
    """An engine that fails at one rate for lib < 1.2, and at another from there on."""

    def outcome(cell, attempt):
        chance = random.Random(f"{seed} {cell} {attempt}")
        return chance.choice(outcomes) if chance.random() < (new if cell >= "1.2" else old) else "pass"

    return FakeEngine(outcome)


def conditions(results):
    return [finding.when for finding in results.findings if finding.when]


def test_a_rare_failure_seldom_gets_a_condition(run, tmp_path):
    """test_chance.py has the higher rates."""
    named = 0
    for seed in SEEDS:
        results = run(GRID, by_chance(seed, 0.05, 0.05), out=tmp_path / str(seed))
        named += bool(conditions(results) or any(cell.fixes for cell in results.cells))
    assert named <= len(SEEDS) / 10


def test_a_flaky_failure_with_a_cause_gets_exactly_that_condition(run, tmp_path):
    found = [conditions(run(GRID, by_chance(seed, new=0.6), out=tmp_path / str(seed))) for seed in SEEDS]
    assert found.count([NEW_LIB]) >= len(SEEDS) * 0.8


@pytest.mark.parametrize("failing", [0, 1, 2, 5, 8, 9, 11, 12])
def test_a_steady_failure_is_repeated_16_times_unless_it_is_everywhere(run, failing):
    cells = [f"1.{lib} O{opt}" for lib in range(4) for opt in range(3)]
    engine = FakeEngine(dict.fromkeys(cells[:failing], "fail"))
    results = run(GRID, engine)
    assert engine.attempts.total() == 12 + {0: 0, 12: 12}.get(failing, 16)
    assert not any(finding.unconfirmed or "chance" in finding.text for finding in results.findings)


def test_a_dear_failure_is_repeated_only_while_there_is_time_and_says_so(run):
    [finding] = run(GRID, FakeEngine({"1.0 O0": StepResult(exit=1, seconds=25, traced=True)})).findings
    assert finding.text == "Fails when lib is 1.0 and opt is O0; this rests on only 4 runs, too few to rule out chance"


def test_a_failure_everywhere_states_its_rate(run):
    [finding] = run(GRID, FakeEngine(lambda _, attempt: "pass" if attempt % 3 else "fail"), repeat=9).findings
    assert finding.text == "Fails about 35% of the time, whatever the axes"


def test_rates_that_differ_are_not_averaged(run):
    engine = FakeEngine(lambda cell, attempt: "fail" if (attempt % 10 == 0) == (cell < "1.2") else "pass")
    [finding] = run(GRID, engine, repeat=30).findings
    assert finding.text == "Fails in every measured configuration, in some much more often than in others"


def test_a_fluke_costs_one_cells_budget_and_gets_no_cause(run):
    engine = FakeEngine({"1.1 O1": ["fail", "pass"]})
    results = run(GRID, engine)
    [finding] = results.findings
    assert finding.text == "Fails about 2% of the time (1 of 61 attempts); the passes may be luck, so no cause is named"
    assert (finding.when, finding.unconfirmed, engine.attempts["1.1 O1"]) == ({}, True, MAX_ATTEMPTS)
    assert [(cell.unconfirmed, cell.fixes) for cell in results.cells if not cell.flaky] == [(True, [])] * 11


def test_a_fluke_does_not_hide_a_steady_failure_with_the_same_signature(run):
    outcomes = {f"{lib} O{opt}": "timeout" for lib in NEW_LIB["lib"] for opt in range(3)}
    results = run(GRID, FakeEngine(outcomes | {"1.0 O0": ["timeout", "pass"]}))
    assert [(finding.when, finding.unconfirmed) for finding in results.findings] == [(NEW_LIB, False), ({}, True)]
    assert [bool(cell.fixes) for cell in results.cells] == [False] * 6 + [True] * 6


def test_cells_that_always_fail_in_another_way_share_their_repeats(run):
    steady = [f"1.{lib} O2" for lib in range(4)]
    engine = FakeEngine(dict.fromkeys(steady, "crash") | {"1.1 O1": ["fail", "pass"] * 25})
    results = run(GRID, engine)
    assert conditions(results) == [{"opt": ["O2"]}, {"lib": ["1.1"], "opt": ["O1"]}]
    assert max(engine.attempts[cell] for cell in steady) < engine.attempts["1.0 O0"]


def test_two_failures_by_luck_are_found_out(run):
    results = run(GRID, FakeEngine({"1.1 O1": ["fail", "fail", "pass"]}))
    assert conditions(results) == []


def test_one_race_with_two_symptoms_gets_no_other_condition(run, tmp_path):
    for seed in range(3):
        results = run(GRID, by_chance(seed, new=0.8, outcomes=("fail", "crash")), out=tmp_path / str(seed))
        assert conditions(results) in ([NEW_LIB], [NEW_LIB] * 2)


def test_a_cell_that_was_flaky_is_not_cleared_by_one_pass(run):
    run(GRID, by_chance(1, new=0.6))
    lucky_at_first = FakeEngine(lambda cell, attempt: "fail" if cell >= "1.2" and attempt % 2 else "pass")
    assert conditions(run(GRID, lucky_at_first)) == [NEW_LIB]
    assert run(GRID, FakeEngine()).findings == []
    engine = FakeEngine()
    run(GRID, engine)
    assert engine.attempts.total() == 12


def test_only_repeats_no_other_cell_and_resume_confirms_the_rest(run):
    run(GRID, FakeEngine())
    engine = by_chance(1, new=0.6)
    results = run(GRID, engine, only=["lib>=1.2"])
    assert min(engine.attempts) >= "1.2"
    assert conditions(results) == []
    results = run(GRID, by_chance(2, new=0.6), resume=True)
    assert conditions(results) == [NEW_LIB]
    assert not any(cell.unconfirmed for cell in results.cells)


def test_ctrl_c_keeps_the_attempts_and_names_no_cause(run, tmp_path):
    def outcome(cell, attempt):
        if (cell, attempt) == ("1.0 O0", 1):
            signal.raise_signal(signal.SIGINT)
        return "fail" if cell >= "1.2" and attempt % 2 == 0 else "pass"

    with pytest.raises(Interrupted):
        run(GRID, FakeEngine(outcome))
    stored = read_results(tmp_path / "site/m")
    assert (len(stored.cells), stored.pending, conditions(stored)) == (12, [], [])
    assert conditions(run(GRID, by_chance(1, new=0.6), resume=True)) == [NEW_LIB]


def test_an_outage_leaves_the_pass_unconfirmed(run):
    engine = by_chance(1, new=0.6)
    flaky = engine._outcomes
    engine._outcomes = lambda cell, n: Unavailable("down") if cell == "1.0 O0" and n else flaky(cell, n)
    results = run(GRID, engine)
    assert [cell.id for cell in results.cells if cell.unconfirmed] == ["lib=1.0,opt=O0"]
    assert (conditions(results), engine.attempts["1.0 O0"]) == ([], 2)


def test_the_time_budget_ends_the_stage(run, monkeypatch, caplog):
    monkeypatch.setattr(confirm, "_MIN_SECONDS", 0)
    monkeypatch.setattr(confirm, "_TIME_FACTOR", 0)
    engine = by_chance(1, new=0.6)
    assert conditions(run(GRID, engine)) == []
    assert max(engine.attempts.values()) == 2
    assert "--resume" in caplog.text
