"""Every sentence of an answer. The page is given these same ones."""

from collections.abc import Sequence

MAX_NAMED = 8
# The command and the page each put their results in place of SOURCE.
DIAGNOSE = "envdoctor diagnose --known SOURCE -- YOUR_COMMAND"

SENTENCES = {
    # What a set of cells does.
    "passes": "passes",
    "unconfirmed": "passed, but too few times to rule out a flaky failure",
    "sometimes": "sometimes {phrase}",
    "partly": "{phrase} in {count} of {total} measured configurations",
    "axis_is": "{axis} is {values}",
    "more": "{count} more",
    "does": "This configuration {behaviour}.",
    "does_so_far": "This configuration {behaviour} wherever it was measured.",
    "value_does": "{axis} {value} {behaviour}.",
    "as_measured": "As measured: {sentence}",
    "unread": "Not read: {axes}. Nothing is known of combinations that were not measured.",
    # What was not measured.
    "no_cells": "No cell of this matrix has been measured.",
    "nothing_read": "Nothing that this matrix varies was read.",
    "uninstallable": "This combination could not be installed, so it was not measured.",
    "no_combination": "Each of these values was measured, but not this combination.",
    "not_installed": "{axis} is not installed.",
    "unmeasured": "{axis} {value} was not measured.",
    "neighbour": "Its neighbour {value} {behaviour}.",
    "neighbour_with": "With your {axes}, its neighbour {value} {behaviour}.",
    "measured": "Measured: {values}.",
    "other_platform": "Nothing was measured on {platform}. As measured on {platforms}: {sentence}",
    # The rest of a cell's lock.
    "yours": "{name} {version} (yours: {yours})",
    "differences": "It was measured with {differences}.",
    "other_versions": "Your versions were not measured. What follows is about the closest, which had {differences}.",
    "unlisted": "The result is for certain versions of {names}, and yours are not known.",
    "not_compared": "It was measured with {names}, which the text does not list.",
    "own_fix": "This one does not fail with {change}, but other tests do.",
    "also_fails": "Another failure in this configuration: {summary}",
    "more_failures": "The report lists its other failures.",
    "cell_value": "In this configuration, {name} was measured as {value}.",
    "variation": "A measurement differs between configurations: {text}.",
    "diagnose": "If it fails for you, run this there. It tries the known fixes, and can prove the cause:",
    # The pasted text.
    "match": "The {trace} matches a known failure.",
    "match_elsewhere": "Same {trace}, different configuration: it matches a failure that was measured elsewhere.",
    "no_match": 'Your {trace} is not the known one: "{failure}" matches no known failure.',
    "resembles": "This resembles the known failure, but a part of it differs or cannot be compared.",
    "same_library": "The crash is in the library of the known failure, but no function's name can be compared.",
    "not_understood": 'Not all of the text was understood, so it may report another failure: "{line}"',
    "guessed": "The text does not show for certain which {axes} you have. Paste a listing, or choose the value.",
    "rivals": "The text gives {axis} as {values}, so none was taken from it.",
    "what_to_paste": "To give your {axes}, paste {sources}.",
    "skipped": "{count} of the matrix's patterns could not be run on this text.",
    "too_long": "The text is over 10,000,000 characters. Paste only the versions and the stack.",
}


def say(key: str, /, **values: object) -> str:
    """Return a sentence with its values filled in."""
    return SENTENCES[key].format(**values)


def join_words(items: Sequence[str], conjunction: str = "and") -> str:
    """Join the items as "a, b and c". A long list ends in "3 more"."""
    if len(items) > MAX_NAMED:
        items = [*items[: MAX_NAMED - 1], say("more", count=len(items) - MAX_NAMED + 1)]
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
