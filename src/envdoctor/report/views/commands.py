"""Store a site's public URL, so that it is given only once, and build the commands that replay or export its cells."""

import shlex
import uuid
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.history.cell_history import was_measured_locally
from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import web_link
from envdoctor.results.document import RESULTS_FILE
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.util.fs import read_json
from envdoctor.util.own_files import write_own

# Not a hidden file, since some ways of publishing leave those out.
_SETTINGS_FILE = "site.json"


def format_replay_arguments(results: Results, cell: CellResult) -> str:
    """Return the part of `matrix replay` that follows the location of the results, quoted for a shell."""
    engine = "local" if was_measured_locally(results, cell) else "docker"
    return format_arguments(cell, "--engine", engine)


def can_export(cell: CellResult) -> bool:
    """Return whether the cell has a recipe, and passed or failed in an environment that was built."""
    if cell.recipe is None or not (cell.outcome.failure or cell.outcome is Outcome.PASS):
        return False
    spec = cell.recipe.environment
    return cell.lock != Lock() or not (spec.python or spec.conda or spec.container_keys)


def format_arguments(cell: CellResult, *options: str) -> str:
    """Return a cell's id and the options of a command, quoted for a shell."""
    if cell.id.startswith("-"):
        return shlex.join([*options, "--", cell.id])
    return shlex.join([cell.id, *options] if cell.id else options)


def format_replay_command(results: Results, cell: CellResult, folder: Path, site_url: str | None = None) -> str:
    """Return the whole command. It names the results by their URL, or by their path if the site has no URL."""
    location = str(folder.absolute() / RESULTS_FILE)
    if site_url := site_url or read_site_url(folder.parent):
        location = f"{site_url.rstrip('/')}/{quote(folder.name)}/{RESULTS_FILE}"
    return f"envdoctor matrix replay {shlex.quote(location)} {format_replay_arguments(results, cell)}"


def list_missing_files(results: Results, cell: CellResult) -> list[str]:
    """Return the local files that the cell needs and the results do not hold."""
    recipe = cell.recipe
    if recipe is None:
        return []
    if cell.read_files is not None and all(cell.read_files.values()):
        files = {name: file for name, file in recipe.files.items() if not recipe.is_project(file)}
        recipe = replace(recipe, files=files)
    return list(dict.fromkeys(str(file.path) for file in recipe.local_files if file.digest not in results.files))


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
