"""Withdraw an answer that would be false if the command went around the trials."""

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.search.causes.model import Conclusion
from envdoctor.trials.journal import Journal
from envdoctor.util.text import join_limited


def withdraw_if_bypassed(
    diagnosis: Diagnosis, conclusion: Conclusion, changed: list[str], journal: Journal
) -> Conclusion:
    """Return the conclusion, or `inconclusive`. `changed` has the project's files that have changed meanwhile."""
    if changed:
        names = join_limited(changed, 3)
        diagnosis.notes.append(f"These changed during the diagnosis, perhaps through a trial: {names}.")
    if changed and conclusion.verdict != "found":
        return Conclusion("inconclusive", f"Trials may have seen each other's files.\n{conclusion.reason}")
    differs = {difference.kind for difference in (*diagnosis.differences, *diagnosis.untried)}
    blamed = {key.kind for cause in conclusion.causes for key in cause.keys}
    is_in_doubt = "python" in blamed or (not blamed and differs & {"python", "pip", "conda"})
    for state, run in journal.trials if is_in_doubt else ():
        if run.bypass:
            end = diagnosis.describe_state(state).partition(",")[0]
            reason = f"The command does not use the {end} side's environment, so nothing can be told: {run.bypass}."
            return Conclusion(
                "inconclusive", f"{reason}\nWrite it with `python`, or with a program of the environment."
            )
    return conclusion
