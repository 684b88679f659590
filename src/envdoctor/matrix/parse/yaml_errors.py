"""Turn PyYAML's errors into messages that name the likely typing mistake."""

import re

import yaml

from envdoctor.matrix.errors import Position
from envdoctor.util.fs import decode_text

MAX_DEPTH = 50
QUOTE_TEMPLATE = 'YAML reads an unquoted "{{" as a mapping. Put the whole value in quotes: "{{ x }}".'
QUOTE_RANGE = 'YAML reads ">" as the start of a block of text. Put a range in quotes: ">=1.2".'


def explain_encoding(error: yaml.reader.ReaderError, data: bytes) -> tuple[Position, str]:
    """Return the position and message for a file that is not valid text."""
    before = decode_text(data[: error.position]).split("\n")
    message = f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8, with no control characters."
    return (len(before), len(before[-1]) + 1), message


def explain_syntax(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[Position, str]:
    """Return the position and message for a YAML syntax error."""
    mark = error.problem_mark or error.context_mark
    number, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    line = lines[number - 1] if number <= len(lines) else ""
    for nearby in (number - 1, number):
        if 0 < nearby <= len(lines) and re.match(r"[ -]*\xa0|[^:]*:\xa0", lines[nearby - 1]):
            message = "this line has no-break spaces, often from copying a web page. Retype its spaces."
            return (nearby, lines[nearby - 1].index("\xa0") + 1), message
    return (number, column), _guess_cause(error, line)


def _guess_cause(error: yaml.MarkedYAMLError, line: str) -> str:
    """Return a message for the most likely cause of a syntax error on this line."""
    problem, context = error.problem or "this is not YAML", error.context or ""
    if re.match(r"[ -]*\t", line) or "tab character" in problem:
        return "a tab indents this line, and YAML allows only spaces. Replace the tab with spaces."
    if "mapping values are not allowed" in problem:
        return 'unexpected ": ". If this line starts a key, its indent is off; otherwise put the value in quotes.'
    if re.match(r"""[^"']*\{\{""", line):
        return QUOTE_TEMPLATE
    if line.startswith("```"):
        return "this is a Markdown fence. Remove it, and the one that closes it."
    if "nesting depth" in problem:  # libyaml reads ahead, and so may reach its own limit before ours
        return f"this is nested over 1,000 deep, and the limit is {MAX_DEPTH}."
    if "unknown escape" in problem:
        return "YAML gives \\ a meaning inside double quotes. Put a regular expression in single quotes."
    if re.search(r"expected (key|'-'|<block end>|<document start>)", problem):
        return (
            f"{problem}. Check that this line's indent matches its neighbours', and that quotes enclose a whole value."
        )
    if re.search(r"[:,\[-] *>[=\d]", line):
        return QUOTE_RANGE
    opened = f", {context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    if "simple key" in context:
        return f'{problem}{opened}. Write "key: value" there, with a space after the colon, or check its indent.'
    return f"{problem}{opened}. Close what is open, or put text with special characters in quotes."
