"""Reduce text to its significant words, by the rules that tell one cell's failure from another's.

A cell's summary and a paste both go through this, so paths, numbers and small changes of wording do not matter.
"""

from envdoctor.check.pasted.text import CRASH_WORDS, HANG_WORDS, rewrite
from envdoctor.evidence import signatures
from envdoctor.evidence.crashes import SIGNALS

# These run before the text is put in lower case.
PHRASE_RULES = (
    (r"\\", "/"),
    (r"(?:(?<=Error:)|(?<=Exception:))\n+(?:E +)*", " "),
    # A Python frame keeps its file's name and its line, and a test keeps its name.
    (r'(?<=File ")[^"\n]{0,500}/|(?<!\S)\S{1,300}\.py::', ""),
    (r'(?<=", line) ', "_"),
    *((description.replace(" ", "[ -]"), name) for description, name in SIGNALS.items()),
    (r"\b[Ss]eg(?:mentation | ?)fault\w*", "SIGSEGV"),
    (HANG_WORDS, " hang "),
    (CRASH_WORDS, "crash"),
    (signatures.SENTENCE_END.pattern, "\n"),
    (signatures.QUALIFIER.pattern, ""),
    (signatures.PATH.pattern, " "),
)
WORD_RULES = (
    # `\w` is ASCII in JavaScript, so the other scripts are listed.
    (r"[^\w.\n\xc0-\u1fff\u3040-\ud7ff]+|\.(?!\w)|(?<!\w)\.", " "),
    (rf"(?<![\w.])(?:{'|'.join(sorted(signatures.FILLER_WORDS))})(?![\w.])", ""),
    (rf"(?<![\w.])(?:{signatures.VARYING_WORD.pattern}|tmp\.\w+)(?:\.\w+)*(?![\w.])", ""),
    (r"^|$", " "),
    (r" +", " "),
)


def reduce_to_words(text: str) -> str:
    """Return cleaned text with one sentence on each line, and a space on both sides of each significant word."""
    return rewrite(WORD_RULES, rewrite(PHRASE_RULES, text).lower())
