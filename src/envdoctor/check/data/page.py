"""Everything that the page's doctor*.js needs to read pasted text and judge it as `envdoctor check` does."""

from typing import Any

import msgspec

from envdoctor.analysis.sentences import VERBS
from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.regex_compiler import program_for
from envdoctor.check.pasted import stacks, text, versions
from envdoctor.evidence import frames
from envdoctor.outcome import WORST_FIRST
from envdoctor.results.model import Results

_SYNTAX = {
    "verbs": [(outcome, VERBS[outcome][0]) for outcome in WORST_FIRST],
    "mostCharacters": text.MAX_CHARACTERS,
    "tidying": text.CLEANUP_RULES,
    "errorLine": text.ERROR_LINE,
    "errorNoise": text.ERROR_NOISE,
    "platforms": text.PLATFORMS,
    "listings": versions.LISTINGS,
    "mostLines": stacks.MAX_LINES,
    "siteDepth": stacks.SITE_DEPTH,
    "frameLine": stacks.FRAME_LINE,
    "afterName": stacks.AFTER_NAME,
    "fromLibrary": stacks.FROM_LIBRARY,
    "untelling": stacks.INSIGNIFICANT_FRAME,
    "nameRewrites": frames.NAME_REWRITES,
    "rewriteRounds": frames.REWRITE_ROUNDS,
    "runtimeFunctions": "|".join(frames.RUNTIME_FUNCTIONS),
    "runtimeLibraries": "|".join((*frames.RUNTIME_LIBRARIES, stacks.APPLE_RUNTIME)),
}


def page_data(results: Results) -> dict[str, Any]:
    guide = build_check_data(results)
    owners = [*guide.axes, *(value for axis in guide.axes for value in axis.values), *guide.findings]
    patterns = dict.fromkeys(pattern for owner in owners for pattern in owner.recognize)  # type: ignore[attr-defined]
    programs = [(pattern, program_for(pattern)) for pattern in patterns]
    return {**msgspec.to_builtins(guide), "syntax": msgspec.to_builtins(_SYNTAX), "programs": programs}
