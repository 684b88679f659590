"""Write text as YAML values."""

import json
import re


def escape_template(text: str) -> str:
    """Return a template that gives this text."""
    return text.replace("{{", '{{ "{{" }}')


def yaml_template(text: str) -> str:
    """Return text as the value of a key that is rendered as a template."""
    return yaml_scalar(escape_template(text))


def yaml_scalar(text: str) -> str:
    """Return text as a YAML value, in quotes if it needs them."""
    return text if re.fullmatch(r"[\w.$/]([\w.$/=+ -]*[\w./])?", text) else json.dumps(text, ensure_ascii=False)
