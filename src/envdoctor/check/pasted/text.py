"""Text as people paste it, and what it says apart from versions and stacks.

The patterns are valid in Python and in JavaScript: the page is given these same ones.
"""

import re
from functools import reduce

MAX_CHARACTERS = 1_000_000

# Replacements, in order.
CLEANUP_RULES = (
    (r"\r{1,2}\n|[\r\x85\u2028\u2029]", "\n"),
    (r"\x1b\[[0-?]{0,40}[@-~]|[\x00-\x08\x0b-\x1f\x7f\u200b\ufeff]", ""),
    (r"[\t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]", " "),
    (r"[\u2018\u2019]", "'"),
    (r"[\u201c\u201d]", '"'),
    (r"```[\w-]{0,20}$|`", " "),
    (r"^[ >]+|(?<! ) +$", ""),
    # The interpreter's banner names the compiler that built it, which is not the user's.
    (r"\[GCC [^\]\n]{1,80}\]", ""),
)
ERROR_LINE = r"\b(\w{0,60}(?:Error|Exception|error)): (.{8,400})"
# What differs between two reports of one error: the function that noticed, folders, addresses, a summary's ellipsis.
ERROR_NOISE = r"^\w+: | ?\(?(?:[A-Z]:\\|(?<![\w.])/)[^\n]*|0x[0-9a-f]+|\u2026$"
# Only what programs print. Prose names platforms for all sorts of reasons, such as "it works on macOS".
PLATFORMS = (
    (r"-apple-darwin|\.dylib\b|\bon darwin\b|^# platform: osx-|-darwin\.so\b|\bmacOS-\d|^Darwin ", "darwin"),
    (r"\bon win32\b|^# platform: win-|\b[A-Z]:\\\w|\bWindows-\d|^pywin32[= ]", "windows"),
    (r"\baarch64-(?:conda-)?linux-gnu|^# platform: linux-aarch64|\baarch64 GNU/Linux", "linux/arm64"),
    (r"\bx86_64-(?:conda-)?linux-gnu|^# platform: linux-64|\bx86_64 GNU/Linux", "linux/amd64"),
)
FLAGS = re.MULTILINE | re.ASCII


def clean_text(text: str) -> str:
    """Without quoting, fences, colours or margins, and with plain line ends and spaces."""
    return reduce(lambda text, rule: re.sub(rule[0], rule[1], text, flags=FLAGS), CLEANUP_RULES, text)


def error_lines(text: str) -> list[str]:
    """Each "SomeError: message", without the parts that belong to one machine."""
    found = ((kind, re.sub(ERROR_NOISE, "", rest, flags=FLAGS)) for kind, rest in re.findall(ERROR_LINE, text, FLAGS))
    return [f"{kind}: {message}" for kind, message in found if len(message) >= 8]


def pasted_platform(text: str) -> str | None:
    return next((platform for pattern, platform in PLATFORMS if re.search(pattern, text, FLAGS)), None)
