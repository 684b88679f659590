"""Set up Jinja so that every value is escaped."""

import contextlib
import re
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import msgspec
from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup

from envdoctor import check
from envdoctor.report.views import wording
from envdoctor.report.views.status import STALE_AFTER_DAYS
from envdoctor.settings import Settings
from envdoctor.util.text import pluralize, strip_control_codes

_HERE = Path(__file__).parent


class _TemplateCache(FileSystemBytecodeCache):
    """Caches compiled templates, and ignores a damaged or read-only cache.

    Compiling takes longer than writing a small site.
    """

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def render(template: str, **values: object) -> str:
    """Render a file from templates/ with these values."""
    return _environment().get_template(template).render(values)


def _inline(folder: Path, *patterns: str) -> Markup:
    """Join files, and escape anything that would end a script element.

    Scripts and styles are inlined so that a matrix's folder can be copied anywhere.
    """
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    return Markup(re.sub(r"(?i)<(?=/script|!--)", r"\\x3c", text))


def _json_for_script(value: object) -> Markup:
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _as_text(value: object) -> object:
    return strip_control_codes(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        bytecode_cache=_TemplateCache(str(Settings.from_environment().cache / "templates")),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(static=partial(_inline, _HERE / "static"), STALE_AFTER_DAYS=STALE_AFTER_DAYS)
    # With these scripts, the page does the work of `envdoctor check`.
    environment.globals["check_scripts"] = partial(_inline, Path(check.__file__).with_name("browser"), "*.js")
    environment.filters.update(
        configuration=wording.describe_configuration,
        pluralize=pluralize,
        json=_json_for_script,
        format_time=wording.format_time,
        quoted=lambda text: quote(text, safe=""),
        web_link=wording.web_link,
    )
    return environment
