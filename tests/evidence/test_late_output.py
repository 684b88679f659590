"""Output that arrives after the shell has exited."""

import pytest

from tests.evidence.programs import run_script

pytestmark = pytest.mark.integration

WAIT_LONGER = "from envdoctor.supervisor import step; step._MAX_DRAIN_SECONDS *= 100"


def test_an_idle_process_is_waited_for_until_the_pattern_matches():
    assert run_script("exec > >(sleep 0.7; cat); echo RESULT ok", pattern="RESULT ok", before=WAIT_LONGER).matched


@pytest.mark.parametrize("script", ["echo RESULT ok", "exit 1"])
def test_it_is_not_waited_for_once_the_outcome_is_known(script):
    assert "late" not in run_script(f"(sleep 50; echo late) & {script}", pattern="RESULT ok", before=WAIT_LONGER).output
