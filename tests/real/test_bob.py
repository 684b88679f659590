import pytest

from tests.check.cases import PASTES

pytestmark = pytest.mark.slow


@pytest.fixture
def bob(run_shipped):
    return run_shipped("bob-gmm", "docker")


def test_it_agrees_with_its_truth(bob):
    assert bob.disagreements() == {}
    assert bob.done.code == 0


def test_the_source_builds_differ_only_in_their_last_step(bob):
    older, newer = (bob.cell(bob=version, state="healthy") for version in ("2.1.2", "2.1.4"))
    assert [name for name, version in older["lock"]["pip"].items() if newer["lock"]["pip"][name] != version] == [
        "bob-learn-em"
    ]
    # On a cold cache each shared step is announced by whichever version gets there first, and on a warm one by neither.
    assert max(bob.done.err.count(f"building setup {step} of 8") for step in range(1, 8)) <= 1


def test_a_stack_stopped_at_the_throw_is_recognised(bob):
    answer = bob.check(PASTES["bob-throw"])
    assert (answer["verdict"], answer["finding"]["outcome"]) == ("depends", "crash")
    assert "NaN" in " ".join(answer["text"])


def test_an_unrelated_throw_is_not(bob):
    answer = bob.check(PASTES["unrelated-abort"])
    assert (answer["verdict"], answer["finding"]) == ("unknown", None)


@pytest.mark.parametrize("line", ["bob.learn.em==2.1.4", "bob.learn.em  2.1.4  py36h_0", "bob_learn_em version: 2.1.4"])
def test_the_version_is_read(bob, line):
    assert bob.check(f"bob.core==2.2.6\nbob 4.0.1\n{line}\n")["values"] == {"bob": "2.1.4"}
