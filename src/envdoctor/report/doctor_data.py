"""Everything that the page's doctor*.js needs to read pasted text and judge it as `envdoctor check` does."""

from typing import Any

import msgspec

from envdoctor.analysis.sentences import VERBS
from envdoctor.evidence import backtraces, frames, pasted, pasted_versions
from envdoctor.outcome import WORST_FIRST
from envdoctor.report.doctor_guide import guide_of
from envdoctor.report.doctor_patterns import program_for
from envdoctor.results.model import Results

_SYNTAX = {
    "verbs": [(outcome, VERBS[outcome][0]) for outcome in WORST_FIRST],
    "mostCharacters": pasted.MOST_CHARACTERS,
    "tidying": pasted.TIDYING,
    "errorLine": pasted.ERROR_LINE,
    "errorNoise": pasted.ERROR_NOISE,
    "platforms": pasted.PLATFORMS,
    "listings": pasted_versions.LISTINGS,
    "mostLines": backtraces.MOST_LINES,
    "siteDepth": backtraces.SITE_DEPTH,
    "frameLine": backtraces.FRAME_LINE,
    "afterName": backtraces.AFTER_NAME,
    "fromLibrary": backtraces.FROM_LIBRARY,
    "untelling": backtraces.UNTELLING,
    "nameRewrites": frames.NAME_REWRITES,
    "rewriteRounds": frames.REWRITE_ROUNDS,
    "runtimeFunctions": "|".join(frames.RUNTIME_FUNCTIONS),
    "runtimeLibraries": "|".join((*frames.RUNTIME_LIBRARIES, backtraces.APPLE_RUNTIME)),
}


def page_data(results: Results) -> dict[str, Any]:
    guide = guide_of(results)
    owners = [*guide.axes, *(value for axis in guide.axes for value in axis.values), *guide.findings]
    patterns = dict.fromkeys(pattern for owner in owners for pattern in owner.recognize)  # type: ignore[attr-defined]
    programs = [(pattern, program_for(pattern)) for pattern in patterns]
    return {**msgspec.to_builtins(guide), "syntax": msgspec.to_builtins(_SYNTAX), "programs": programs}
