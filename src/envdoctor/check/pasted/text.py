"""Clean pasted text, and find error messages and the platform in it.

The patterns are valid in Python and in JavaScript: the page is given these same ones.
"""

import re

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
    """Remove quote marks, code fences, colours and margins, and normalize line ends and spaces."""
    for pattern, replacement in CLEANUP_RULES:
        text = re.sub(pattern, replacement, text, flags=FLAGS)
    return text


def find_error_lines(text: str) -> list[str]:
    """Return each "SomeError: message", without the parts that differ from machine to machine."""
    errors = []
    for kind, rest in re.findall(ERROR_LINE, text, FLAGS):
        message = re.sub(ERROR_NOISE, "", rest, flags=FLAGS)
        if len(message) >= 8:
            errors.append(f"{kind}: {message}")
    return errors


def detect_platform(text: str) -> str | None:
    """Return the platform that the text was printed on, if it shows."""
    for pattern, platform in PLATFORMS:
        if re.search(pattern, text, FLAGS):
            return platform
    return None
