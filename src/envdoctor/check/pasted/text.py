"""Clean pasted text, and find the platform and any sign of trouble in it.

The patterns in this package are valid in Python and in JavaScript: the page is given these same ones.
"""

import re
from collections.abc import Iterable

from envdoctor.check.pasted.stacks import FLAGS, FRAME_LINE

MAX_CHARACTERS = 1_000_000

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
    (r"\x1b\[[0-?]{0,40}[@-~]|[\x00-\x08\x0b-\x1f\x7f\u200b\ufeff]", ""),
    (rf"^[^\t\n]{{1,99}}\t[^\t\n]{{1,99}}\t(?={_TIME})", ""),  # gh run view --log
    (r"[\t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]", " "),
    (r"[\u2018\u2019]", "'"),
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
    (r"-apple-darwin|\.dylib\b|\bon darwin\b|^# platform: osx-|-darwin\.so\b|\bmacOS-\d|^Darwin ", "darwin"),
    (r"\bon win32\b|^# platform: win-|\b[A-Z]:\\\w|\bWindows-\d|^pywin32(?:==| +)[\d.]+$", "windows"),
    (r"\baarch64-(?:conda-)?linux-gnu|^# platform: linux-aarch64|\baarch64 GNU/Linux", "linux/arm64"),
    (r"\bx86_64-(?:conda-)?linux-gnu|^# platform: linux-64|\bx86_64 GNU/Linux", "linux/amd64"),
)

# A listing describes its packages, and "Timeout context manager" reports no trouble.
DESCRIPTION_RULES = (
    (r'^(?:description = |Summary: |[ih]i  |"?summary"?[ :]).*', ""),
    (r"[,;] 0 (?:failed|failures|errors)\b", ""),  # nor does a test runner's count of none
)
HANG_WORDS = (
    r"\b(?:[Hh]ang(?:s|ing)?|[Hh]ung|[Ss]tuck|[Ff]reezes|[Dd]eadlock(?:s|ed)?|[Tt]ime[sd] out|KeyboardInterrupt"
    r"|never (?:exits|returns|ends|finishes)|Still running after)\b|^Timeout \(|^\^C"
)
CRASH_WORDS = r"\b(?:[Cc]rash(?:e[sd]|ing)?|dies|died|core dumped)\b"
# What a program prints when it fails. It can be compared with a known failure.
TRACES = (
    (rf"{FRAME_LINE}|\(most recent call first\)", "stack"),
    (
        r"Segmentation fault|Bus error|Illegal instruction|Floating.point exception|^Aborted\b"
        r"|\bSIG(?:SEGV|ABRT|BUS|ILL|FPE|TRAP|SYS)\b|Fatal Python error|core dumped",
        "crash",
    ),
    (r"(?:Error|Exception|\berror|\bERROR|\bfatal|\bpanic): \S|^FAILED \S", "error"),
    # An exception that is printed with its module, such as `jinja2.exceptions.TemplateNotFound: index.html`.
    (r"^(?:[a-z_]\w{0,60}\.){1,9}(?:[A-Z][a-z]{1,30}){2,9}: [^\s\d]", "error"),
)
# Any report that something went wrong, in a program's words or a person's. A package's name is not one.
TROUBLE = (
    r'(?<![\w./-])(?<![:=] ")'
    rf"(?:{HANG_WORDS}|{CRASH_WORDS}|\w{{0,60}}(?:error|exception)s?|fail(?:s|ed|ing|ures?)?|seg ?fault\w*"
    r"|abort(?:s|ed)?|killed|panic(?:s|ked)?|fatal|broken?|breaks|wrong|traceback|cannot|can't|not found|no such file"
    r"|core ?dump|timeouts?|stalls|frozen|(?:infinite|endless) loop|double free|invalid pointer|terminate called"
    r"|(?:not|n't|stopped|longer|doesn't|won't) work\w*|out of memory"
    r"|oom-?kill\w*|CrashLoopBackOff|sigkill|corrupt(?:ed|ion)?|stack (?:smashing|overflow)|trace trap|unexpectedly"
    r"|access violation"
    r"|(?:exit(?:ed)?(?: with)?(?: code| status)?|return ?code|signal)[ :=(]{1,3}-?[1-9]\d*)"
    r"(?![\w/-]|\.\w|={1,2}\d| +\d+\.\d)"
    # `echo $?`, any output of the command before it, and an exit code that is not 0.
    r"|(?:\$\{?(?:\?|status\b|PIPESTATUS|LASTEXITCODE)|%errorlevel%).{0,40}\n(?:(?!0\n).{0,200}\n){0,20}"
    r"(?:[a-z ]{1,20}[:=] ?)?-?[1-9]\d{0,9}$"
)


def rewrite(rules: Rules, text: str) -> str:
    """Apply each rule to the text, in order."""
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text, flags=FLAGS)
    return text


def clean_text(text: str) -> str:
    """Remove quote marks, code fences, colours, margins and log prefixes, and normalize line ends and spaces."""
    return rewrite(CLEANUP_RULES, text)


def find_label(labels: Rules, text: str) -> str | None:
    """Return the label of the first pattern that is found in the text."""
    for pattern, label in labels:
        if re.search(pattern, text, FLAGS):
            return label
    return None
