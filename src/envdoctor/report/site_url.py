"""Store a site's public URL, so that the user needs to give it only once, and an id for a site with no URL."""

import uuid
from pathlib import Path

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.report.views.wording import web_link
from envdoctor.util.fs import read_json
from envdoctor.util.own_files import write_own

# Not a hidden file, since some ways of publishing leave those out.
_SETTINGS_FILE = "site.json"


class _SiteSettings(msgspec.Struct, omit_defaults=True):
    url: str | None = None
    id: str | None = None


def save_site_url(root: Path, url: str) -> None:
    """Validate the URL and store it in the site."""
    if not web_link(url):
        raise EnvdoctorError(f'The site URL "{url}" is not an http or https URL, like https://example.org/reports.')
    write_own(root / _SETTINGS_FILE, msgspec.json.encode(_SiteSettings(url.rstrip("/") + "/")))


def read_site_url(root: Path) -> str | None:
    """Return the stored URL, which ends in a slash, or None."""
    settings = read_json(root / _SETTINGS_FILE, _SiteSettings)
    return web_link(settings.url) if settings else None


def get_or_create_site_id(root: Path) -> str:
    """Return what tells this site from all others: its URL, or else a random id that is stored on first use."""
    settings = read_json(root / _SETTINGS_FILE, _SiteSettings) or _SiteSettings()
    site_id = web_link(settings.url) or settings.id
    if not site_id:
        site_id = str(uuid.uuid4())
        write_own(root / _SETTINGS_FILE, msgspec.json.encode(_SiteSettings(id=site_id)))
    return site_id
