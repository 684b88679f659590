"""Store a site's public URL in the site, so that the user needs to give it only once."""

from pathlib import Path

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.report.views.wording import web_link
from envdoctor.util.fs import atomic_write

# Not a hidden file, since some ways of publishing leave those out.
_SETTINGS_FILE = "site.json"


class _SiteSettings(msgspec.Struct):
    url: str | None = None


def save_site_url(root: Path, url: str) -> None:
    """Validate the URL and store it in the site."""
    if not web_link(url):
        raise EnvdoctorError(f'The site URL "{url}" is not an http or https URL, like https://example.org/reports.')
    atomic_write(root / _SETTINGS_FILE, msgspec.json.encode(_SiteSettings(url.rstrip("/") + "/")))


def read_site_url(root: Path) -> str | None:
    """Return the stored URL, which ends in a slash, or None."""
    try:
        return web_link(msgspec.json.decode((root / _SETTINGS_FILE).read_bytes(), type=_SiteSettings).url)
    except (OSError, ValueError):
        return None
