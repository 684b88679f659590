"""Build the data that the scripts in browser/ need to give the same answers as `envdoctor check`."""

from typing import Any

import msgspec

from envdoctor.analysis.sentences import VERBS
from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.regex_compiler import compile_pattern
from envdoctor.check.pasted import stacks, text, versions
from envdoctor.evidence import frames
from envdoctor.outcome import WORST_FIRST
from envdoctor.results.model import Results
from envdoctor.util.package_syntax import FIX_COMMANDS

_SYNTAX = {
    "verbs": [(outcome, VERBS[outcome][0]) for outcome in WORST_FIRST],
    "fixCommands": list(FIX_COMMANDS.items()),
    "maxCharacters": text.MAX_CHARACTERS,
    "cleanupRules": text.CLEANUP_RULES,
    "errorLine": text.ERROR_LINE,
    "errorNoise": text.ERROR_NOISE,
    "platforms": text.PLATFORMS,
    "listings": versions.LISTINGS,
    "maxFrameLines": stacks.MAX_FRAME_LINES,
    "siteDepth": stacks.SITE_DEPTH,
    "frameLine": stacks.FRAME_LINE,
    "afterName": stacks.AFTER_NAME,
    "fromLibrary": stacks.FROM_LIBRARY,
    "insignificantFrame": stacks.INSIGNIFICANT_FRAME,
    "nameRewrites": frames.NAME_REWRITES,
    "rewriteRounds": frames.REWRITE_ROUNDS,
    "runtimeFunctions": "|".join(frames.RUNTIME_FUNCTIONS),
    "runtimeLibraries": "|".join((*frames.RUNTIME_LIBRARIES, stacks.APPLE_RUNTIME)),
}


def build_page_data(results: Results) -> dict[str, Any]:
    """Return the check data, the built-in patterns and the matrix's own compiled patterns, ready for JSON."""
    data = build_check_data(results)
    patterns = []
    for axis in data.axes:
        patterns += axis.recognize
        for value in axis.values:
            patterns += value.recognize
    for finding in data.findings:
        patterns += finding.recognize
    programs = [(pattern, compile_pattern(pattern)) for pattern in dict.fromkeys(patterns)]
    return {**msgspec.to_builtins(data), "syntax": msgspec.to_builtins(_SYNTAX), "programs": programs}
