"""Read the package listings and lock files in pasted text, and keep the text that belongs to none.

A pattern takes only what a tool writes. What is left prevents "ok", so a form that is missing here does no harm.
"""

import re

from envdoctor.check.pasted.text import FLAGS
from envdoctor.util.package_syntax import canonical_name

_NAME = r"(\w[\w.+-]{0,99})"
_VERSION = r"(\d[\w.+!~:-]{0,99})"
_PLAIN_VERSION = r"(\d[\w.+!]{0,99})"
# Without a dot, "Exit 139" and "status=11" would be packages.
_DOTTED = r"(?=\d{1,9}\.\w)"
_ROW = rf"^{_NAME} +(?:\(!\) )?{_VERSION}"
_COLUMNS = r"(?: +(?:[/~]|[A-Z]:\\).*| +[\w.+]*\d[\w.+]*(?: +\S+)?)?$"  # a folder, or conda's build and channel
_POETRY_ROW = rf"[a-z\d.-]{{1,99}}(?:(?:  +| +\(!\) ){_DOTTED}.*| {_DOTTED}\S+(?: +[^a-z \n].*)?$)"
_CONDA_FILE = rf"\S{{1,400}}/{_NAME}-{_PLAIN_VERSION}-[\w.+]{{1,99}}\.(?:conda|tar\.bz2)\b\S*"
_WHEEL = rf"\S{{1,400}}/(\w[\w.]{{0,99}})-{_PLAIN_VERSION}(?:%2B[\w.]+)?-[\w.-]{{1,200}}\.whl\b\S*"
_MARKER = r"; ?[ (]{0,9}(?:python_|sys_|platform_|os_|implementation_|extra\b|['\"]).*"
_PROMPT = r"(?:\(\S+\) )?(?:\S{1,99} ){0,2}\S{0,99}[$#%>] "
# Poetry gives every pin the range of Pythons that the project allows.
_ANY_PYTHON = r'; python_version >= "[\d.]+" and python_version < "4[.0]*"[ \\]*$'
_TOML_LINE = r'\[\[?[\w."-]+\]\]?|"?[\w.-]+"? = (?:["\[{].*|true|false)|\{ ?[\w-]+ = .*|".*",|[\]}],?|'

# Each is a listing, and what finds a package in it, if that is not the listing's own groups. They are tried in order.
LISTINGS = (
    (  # pixi.lock
        r"^version: \d\n(?=environments:|platforms:)(?:(?:- .*|[\w-]+:|[a-z][a-z_\d-]*: .*)\n)*"
        r"(?:- |(?:timestamp|size|sha256|version|purls|requires_python|editable): ).*",
        rf"^- conda: {_CONDA_FILE}|^name: {_NAME}\nversion: '?{_VERSION}",
    ),
    (  # uv.lock, poetry.lock, pdm.lock, pylock.toml
        r"^(?:\[\[packages?\]\]|\[metadata\]|version = 1(?:\nrevision = \d+)?|lock-version = .*|name = .*(?=\nvers))"
        rf"(?:\n(?:{_TOML_LINE})$)*",
        rf'^name = "{_NAME}"\n(?:[\w-]+ = .*\n){{0,5}}?version = "{_VERSION}"',
    ),
    (  # Pipfile.lock, or one of its packages
        r'^(?:\{\s*"_meta"|"[\w.-]+"(?=: \{[^{}]{0,50000}"version": "==))'
        r'(?:\s*(?:[:\[]\s*\{|\},\s*\{|"(?:[^"\\\n]|\\.)*"|[\[\]}:,]|true|false|(?<=: )\d))*',
        rf'"{_NAME}":\s*\{{[^{{}}]{{0,99999}}?"version":\s*"=={_VERSION}"|"(python)_(?:full_)?version": "{_VERSION}"',
    ),
    (  # pip list and conda list as JSON
        rf'(?<=[\[,\n])\s?\{{[^{{}}]{{0,600}}?"name":\s*"{_NAME}",[^{{}}]{{0,400}}?"version":\s*"{_VERSION}"'
        r'(?:,\s*"(?:editable_project_location|location|installer|latest_\w+)":\s*"[^"\n]*")*\s*\}',
        "",
    ),
    (  # pip show
        rf"^Name: {_NAME}\nVersion: {_VERSION}$(?:\nLicense:.*(?:\n(?!Location:|Version:).*)*(?=\nLocation:)"
        r"|\n(?:Summary|Home-page|Author|License|Location|Editable project location|Require[sd])[\w-]*:.*)*",
        "",
    ),
    (r"^(?:# )?Name +Version +Build.*(?:\n\u2500+)?(?:\n\S+  +\d\S* +\S+(?: +\S+)?$)*", _ROW),  # conda list
    (rf"^Package +Version.*\n[- ]+(?:\n\S+(?:  +| {_DOTTED})\d\S*{_COLUMNS})*", _ROW),  # pip list
    (rf"^(?=(?:.*\n){{0,3}}\S+  +\S+ +\S+ \S+ \S){_POETRY_ROW}(?:\n{_POETRY_ROW})+", _ROW),  # poetry show
    (rf"^{_NAME} +\(?{_DOTTED}{_VERSION}\)?{_COLUMNS}", ""),  # a row with no heading
    (  # pip freeze, uv's install log, conda's exports
        rf"^(?:[-+] )?(?:\S{{1,99}}::)?{_NAME}(?:\[[\w,. -]+\])?(?:===?|=(?=\w+[.=]\w)){_VERSION}(?:=[\w.+]+)?"
        rf"(?: *(?:{_MARKER}|\\|# via .*)?$|(?= *(?:#|--hash)))",
        "",
    ),
    (rf"^(?:- conda: )?{_CONDA_FILE}$", ""),
    (rf"^(?:- pypi:|\S+ @) {_WHEEL}$", ""),
    (rf"^[ih]i  {_NAME}(?::\w+)? +{_VERSION} .*", ""),  # dpkg -l
    (rf"^{_NAME}/\S+ {_VERSION} \w+ \[installed.*", ""),  # apt list
    (rf"Requirement already satisfied: (\w[\w.-]{{0,99}})[^\w.\n-].{{0,1000}} \({_VERSION}\)$", ""),
    (r"Successfully installed(?: \S+-\d[\w.+!]*)+", rf" {_NAME}-{_PLAIN_VERSION}(?= |$)"),
)
# The lines of a listing that give no version.
_OTHER_LINES = (
    # The command that printed it.
    rf"(?:{_PROMPT}|!)?(?:\S*python[\d.]* -m |uv )?(?:(?:pip3?|conda|mamba|micromamba|poetry|apt) "
    r"(?:freeze|list|show|(?:env )?export)|dpkg -l|df -h|cat|\S+ (?:--version|-V))(?: --?\w.*| \| .*| \S*[./]\S*)?",
    rf"{_PROMPT}\S*(?:pip3?|uv pip|conda) (?:install|show) .*",
    # The comments, options and unpinned requirements of an export.
    r"#(?:   \S+(?: \(.*\))?|    (?:uv|pip-compile)\b.*| via.*| (?:This file|It is not|by the following|packages in env"
    r"|platform:|Editable|\$ conda|created-by|The following packages|To update).*)?|@EXPLICIT",
    r"(?:-e|--\w[\w-]+)[ =]\S+(?: \\)?|(?:- )?[\w.-]+(?:\[[\w,-]+\])?(?: @ \S+| ?[<>~!]=? ?\d[\w.*,<>=!~ ]*)",
    r"(?:name:.*\n)?(?:channels:\n(?:- \S+\n)*)?dependencies:|- pip:|prefix: \S+",
    # The progress and notices of pip and uv, and the headings of other tools.
    r"(?:Collecting|Downloaded|Attempting uninstall:) \S+(?: \(.*\))*",
    r"(?:Downloading|Using cached|Processing|Uninstalling) (?=.*\d\.\d)\S+(?: \(.*\))*",
    r"(?:Installing collected packages:|Found existing installation:|Successfully uninstalled|Looking in \w+:) .*",
    r"(?:\[notice\]|\u2501+|WARNING: You are using pip|You should consider upgrading|Note: you may need to restart) .*",
    r"(?:Resolved|Prepared|Installed|Audited) \d+ packages? in \S+|Using Python \S+ environment at:? .*",
    r"Desired=Unknown.*\n.*\n.*\n\|\|/ Name .*|Listing\.\.\..*|Filesystem +Size .*",
    r"List of packages in environment: .*|WARNING: apt does not have a stable CLI .*",
)
OTHER_LISTING_LINE = rf"^(?:{'|'.join(_OTHER_LINES)})$"
# Pins with an environment marker. The text does not say whether it applies to the user.
CONDITIONAL_RULES = (
    (rf"^[^;=\n]{{1,200}}==[^;\n]{{1,200}}(?!{_ANY_PYTHON}){_MARKER}", ""),
    (r'^version = ".{1,99}(?=(?:\n.{1,400}){0,9}\nmarkers? = )', ""),
    # Pipenv gives nearly every package a marker for the oldest Python that it supports.
    (r'"markers": "[^"\n]{0,300}(?:platform|os_name|<|==)[^"\n]{0,300}",\s{0,40}"version"', '"version": "", "was"'),
)


def read_listings(text: str) -> tuple[dict[str, list[str]], str]:
    """Return the versions that cleaned text lists for each package, and the rest of the text."""
    versions: dict[str, list[str]] = {}
    for listing, package in LISTINGS:
        for part in re.finditer(listing, text, FLAGS):
            for match in re.finditer(package, part[0], FLAGS) if package else [part]:
                name, version = filter(None, match.groups())
                versions.setdefault(canonical_name(name), []).append(version)
        text = re.sub(listing, "", text, flags=FLAGS)
    return versions, re.sub(OTHER_LISTING_LINE, "", text, flags=FLAGS)
