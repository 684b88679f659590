"""Clean pasted text, and find the platform, the signals, the exceptions, the versions and the settings in it.

The patterns in this package are valid in Python and in JavaScript: the page is given these same ones.
Those for versions and settings limit how often anything repeats.
"""

import re
from collections.abc import Iterable, Sequence

FLAGS = re.MULTILINE | re.ASCII
MAX_CHARACTERS = 10_000_000

# Each is a pattern and the literal text that replaces it.
Rules = Iterable[tuple[str, str]]

_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
# What is put before each line of a log.
_LOG_PREFIXES = (
    rf"\[?{_TIME}\]?(?: std(?:out|err) [FP]| \d\d[OE]\+?)?",  # CI, Kubernetes
    r"[\w.-]{1,80} {1,40}\|(?! +v?\d[\w.]* *\|?$)",  # Docker Compose, but not a row of a table
    r"\[[\w.-]{1,60}/[^\]\n]{1,120}\](?: {1,9}\|)?",  # kubectl logs --prefix, act
    r"#\d{1,4} \d{1,5}\.\d{1,3}",  # docker build
    rf"[A-Z][a-z]{{2}} [ \d]\d {_TIME} \S{{1,80}} \S{{1,80}}:",  # the system journal
)
CLEANUP_RULES = (
    (r"\r{1,2}\n|[\r\x85\u2028\u2029]", "\n"),
    # A traceback in a JSON string. In a Windows path, "\n" goes on in lower case.
    (r'(?<!\\)(?:\\r)?\\n(?=[ A-Z"\\]|[\w.]{1,99}: )', "\n"),
    (r'\\"|\\u0022', '"'),
    (r"\x1b\[[0-?]{0,40}[@-~]|[\x00-\x08\x0b-\x1f\x7f\u200b\ufeff]", ""),
    (rf"^[^\t\n]{{1,99}}\t[^\t\n]{{1,99}}\t(?={_TIME})", ""),  # gh run view --log
    (r"[\t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]", " "),
    (r"[\u2018\u2019]|\\u0027", "'"),
    (r"[\u201c\u201d]", '"'),
    (r"```[\w-]{0,20}$|`", " "),
    (r"^[ >]+|(?<! ) +$", ""),
    (rf"^(?:(?:{'|'.join(_LOG_PREFIXES)})(?: +|$)){{1,3}}", ""),
    # uv lists what it removed as conda lists what is installed.
    (r"^Uninstalled \d{1,9} packages? in .{1,20}(?:\n- .{1,400}){1,999}|^- ([\w.-]{1,99})==.{1,99}\n(?=\+ \1==)", ""),
    # The interpreter's banner names the compiler that built it, which is not the user's.
    (r"\[GCC [^\]\n]{1,80}\]", ""),
)
# Only what programs print. Prose names platforms for all sorts of reasons, such as "it works on macOS".
PLATFORMS = (
    (r"^- conda: \S*/linux-64/", "linux/amd64"),  # one of the platforms of a pixi.lock
    (r"-apple-darwin|\.dylib\b|\bon darwin\b|^# platform: osx-|-darwin\.so\b|\bmacOS-\d|^Darwin |/osx-\w+/", "darwin"),
    (r"\bon win32\b|^# platform: win-|\b[A-Z]:\\\w|\bWindows-\d|^pywin32(?:==| +)[\d.]+$|/win-64/", "windows"),
    (r"\baarch64-(?:conda-)?linux-gnu|^# platform: linux-aarch64|\baarch64 GNU/Linux", "linux/arm64"),
    (r"\bx86_64-(?:conda-)?linux-gnu|^# platform: linux-64|\bx86_64 GNU/Linux", "linux/amd64"),
)
# How shells, debuggers, sanitizers and service managers report a signal. An exit code is 128 and its number.
SIGNALS = {
    f"SIG{name}": rf"\b(?:SIG{name}|{number}/{name}|Sanitizer: {name}|{words}|(?:[Cc]ode|status):? *{128 + number})\b"
    for name, number, words in (
        ("SEGV", 11, "[Ss]egmentation fault|segfault at|EXC_BAD_ACCESS"),
        ("ABRT", 6, r"Aborted(?!\S)|Abort trap|abort(?=  )"),
        ("BUS", 7, "[Bb]us error|EXC_BAD_ACCESS"),
        ("ILL", 4, "[Ii]llegal (?:hardware )?instruction|EXC_BAD_INSTRUCTION"),
        ("FPE", 8, "[Ff]loating.point exception|EXC_ARITHMETIC"),
        ("TRAP", 5, r"Trace/\w+ trap|trace trap"),
        ("SYS", 31, "Bad system call"),
    )
}
# The last line of a traceback. Only this, a signal or a stack is read well enough to be called another failure.
EXCEPTION = r"^(?:E +)?((?:[\w.]{1,99}(?:Error|Exception)|(?:[a-z_]\w{0,60}\.){1,9}(?:[A-Z][a-z]{1,30}){2,9}): \S.*)"
# A line that has more than punctuation.
WORDED_LINE = r"^.*[^\s!-/:-@\[-`{-~].*"
_WORD_START = r"(?<![\w.+/-])"
_NUMBER = r"\d{1,9}(?:\.\w{1,30}){1,6}(?:[-+~][\w.+~-]{0,60}\w)?"
_VERSION = rf"v?({_NUMBER})(?!\w|\.[\w*])"
# The start of a shell command. Elsewhere "NAME=value" is often an error message's advice, and not what the user has.
_COMMAND = r"^(?:[^\n$#%]{0,80}[$#%] )?(?:(?:export|env|set|declare -x) )?(?:\w{1,99}=\S{0,200} ){0,9}"
_PARENTHESES = r"(?: ?\([^()\n]{0,80}\))?"
_SEPARATOR = rf"(?:[ _.]{{1,3}}version_{{0,2}})?{_PARENTHESES}[*'\"]{{0,3}}(?: is |[ :=|]{{1,40}}|-)[*'\" ]{{0,4}}"
_JAVA = ["openjdk", "java", "jdk"]
_NODE = ["node.js", "nodejs", "node"]
# What programs call themselves, by the start of the name of an axis or its package.
_PROGRAM_NAMES = {
    "gxx": ["g++", "c++"],
    "gcc": ["gcc"],
    "clangxx": ["clang++", "clang"],
    "gfortran": ["gfortran"],
    **dict.fromkeys(_JAVA, _JAVA),
    **dict.fromkeys(_NODE, _NODE),
}
SHM_SIZE = r"^\S{1,40} +(\d{1,6}[KMGT]) .{1,80} /dev/shm$"  # df -h

# Text that names a value which the user need not have.
NOT_OWNED_RULES = (
    (r"(?:^| )# .*|^#[A-Za-z][\w.-]{0,99}==.*", ""),  # comments
    (r"\b(?:pip3?|uv|conda|mamba|poetry|pipenv|apt|apt-get) (?:install|add) .*", ""),
    # Advice, such as "You might be able to fix this with:" above an `export` command.
    (r"\b(?:[Tt]ry|might|may|can|should|suggest\w*)\b.{0,200}:(?:\n+(?:export |set )?\w{1,99}=[^=].*){1,9}", ""),
    (r"(?<!\S)\S{1,500}\.(?:whl|tar\.gz|tar\.bz2|conda)\b\S*", ""),
    (r"\b(?:env -u|export -n) ", "unset "),
)
# Makes a pattern match only a line that says nothing else, but for a date or the command that a variable is for.
WHOLE_LINE = r"""^[-*| ]*(?:{})[*'"|. ]*(?:\(?\d+-\d+-\d+\)?|(?<=unset )[\w -]+|(?<= )(?:\S*/|python)[\w./ -]*)?$"""
LEADING_VERSION = r"^v?(\d(?:[\w.+~:!-]*\w)?)"
# What follows a value in a version that is not a build of it: a pre-release, or commits after it.
NOT_A_BUILD = r"^[-.](?:alpha|beta|rc|dev|pre|[ab]\d)|-\d+-g[0-9a-f]{3}"
# `__version__` often says 2.0.0-rc1 where pip says 2.0.0rc1.
SPELLING_RULES = ((r"-dev(?=\d)", ".dev"), (r"-rc(?=\d)", "rc"))
# These make versions sort as text, once their numbers have one width. "!" sorts before the end, which is "#".
SORT_RULES = (
    (r"^v", ""),
    (r"^(?!\d+:)", "0:"),
    (r"[-.]?dev", "!!"),
    (r"\.post", ","),
    (r"~|(?<=\d)[-.]?(?=alpha|beta|rc|pre|[ab]\d)", "!"),
    (r"(?:\.0+){1,9}(?![\d.])", ""),
    (r"$", "#"),
)


def rewrite(rules: Rules, text: str) -> str:
    """Apply each rule to the text, in order."""
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text, flags=FLAGS)
    return text


def clean_text(text: str) -> str:
    """Remove quote marks, code fences, colours, margins and log prefixes, and normalize line ends and spaces."""
    return rewrite(CLEANUP_RULES, text)


def escape(text: str) -> str:
    """Escape text for a pattern. Unlike re.escape, this escapes only the characters that have a special meaning."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text)


def build_version_patterns(names: Sequence[str]) -> list[str]:
    """Return patterns for "tensorflow version: 1.14.0", "g++ (Ubuntu 7.3.0-27) 7.3.0" and so on, the best first."""
    spellings = list(names)
    for name in names:
        spellings += _PROGRAM_NAMES.get(re.split(r"[-_]", name)[0], [])
    alternatives = ["[-_.]".join(map(escape, re.split(r"[-_.]", name))) for name in spellings]
    either = "|".join(dict.fromkeys(alternatives))
    program = rf"{_WORD_START}(?:\w{{1,20}}-(?:\w{{1,20}}-)?linux-gnu-)?(?:{either})"
    # After "from 1.0 to 2.0", the user has 2.0.
    earlier = rf"(?:(?:from )?v?{_NUMBER} (?:to|->|=>|\u2192) (?:(?:{either}) )?)?"
    patterns = [program + _SEPARATOR + earlier + _VERSION]
    if "python" in names:
        patterns.append(r"\bpython(\d\.\d{1,2})\b")
    return patterns


def build_setting_pattern(names: Sequence[str], values: Sequence[str] | None) -> str:
    """Return a pattern for "NAME=value" or "name: value".

    If `values` is None, any value matches, but only in a shell command that sets it. `unset NAME` gives "unset".
    """
    either = "|".join(map(escape, names))
    if values is None:
        unset = rf"(?:{_COMMAND}|[;&] ?)(?=unset (?:[\w-]{{1,99}} ){{0,9}}(?:{either})(?![\w=]))"
        return rf"(?:{_COMMAND}(?:{either})=['\"]?|{unset})([^\s'\"]{{0,199}}[^\s'\".,;)])"
    known = "|".join(map(escape, sorted(values, key=len, reverse=True))) or "(?!)"
    return rf"{_WORD_START}(?:{either})\*{{0,2}} ?[:=][*'\" ]{{0,4}}({known})(?![\w+-]|\.\w)"
