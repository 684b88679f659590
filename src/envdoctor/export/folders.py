"""Keep the folders of the measuring machine out of an export."""

import re
from pathlib import Path

_FOLDERS = {
    r"/[^\s\"'():=]*/environments/[0-9a-f]{20}": "<environment>",
    r"/[^\s\"'():=]*/packages/(?:uv|conda|git|downloads)\b": "<cache>",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}/work\b": ".",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}": "<scratch>",
}


def hide_folders(text: str, cache: Path) -> str:
    """Return a log or a stack with short names in place of the folders of the cache, the attempt and the user."""
    text = text.replace(f"{cache.absolute()}/", "/<cache>/")  # it may have spaces, which the patterns stop at
    for pattern, name in _FOLDERS.items():
        text = re.sub(pattern, name, text)
    text = text.replace("/<cache>/", "<cache>/")
    return re.sub(rf"(?<![\w.>/-]){re.escape(str(Path.home()))}/", "~/", text)
