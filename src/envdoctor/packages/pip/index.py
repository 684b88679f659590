"""Ask pip indexes directly, without uv."""

from contextlib import suppress
from urllib.parse import urlsplit

import requests
from packaging.utils import canonicalize_name

from envdoctor.errors import Unavailable
from envdoctor.packages.debug_log import log_url
from envdoctor.packages.network import TIMEOUT, open_http_session, root_cause
from envdoctor.packages.pip.settings import Indexes
from envdoctor.packages.secrets import redact

# This index answers 403 for a project that it does not have.
_HOST_WITH_403_FOR_404 = "download.pytorch.org"


def list_releases(indexes: Indexes, project: str) -> dict[str, bool]:
    """Return each version of a project, and whether all its files are yanked."""
    from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage, parse_filename

    yanked: dict[str, bool] = {}
    for index in indexes.all:
        if index.startswith("file:"):
            continue
        response = _fetch_project_page(index, project, ACCEPT_JSON_PREFERRED)
        if response:
            try:
                files = ProjectPage.from_response(response, project).packages
            except ValueError as error:
                raise Unavailable(redact(f"{index} did not answer as a package index: {error}")) from None
            for file in files:
                if file.version:
                    yanked[file.version] = yanked.get(file.version, True) and file.is_yanked
    for folder in indexes.folders:
        for path in (*folder.glob("*"), *folder.glob(f"{project}/*")):
            with suppress(ValueError):
                name, version, _ = parse_filename(path.name)
                if canonicalize_name(name) == project:
                    yanked[version] = False
    return yanked


def check_indexes_answer(indexes: Indexes, project: str) -> None:
    """Raise Unavailable if an index cannot be reached or denies access.

    When uv looks in every index, it silently treats a 401 or 403 as "no such project".
    """
    for index in indexes.all:
        if not index.startswith("file:"):
            _fetch_project_page(index, project, "*/*")


def _fetch_project_page(index: str, project: str, accept: str) -> requests.Response | None:
    """Return the index's page for a project, or None if the index does not have the project."""
    url = f"{index.rstrip('/')}/{project}/"
    log_url(url)
    try:
        with open_http_session() as session:
            response = session.get(url, timeout=TIMEOUT, headers={"Accept": accept})
    except requests.RequestException as error:
        raise Unavailable(redact(f"{url} cannot be reached: {root_cause(error)}")) from None
    if response.status_code == 404:
        return None
    if response.status_code == 403 and urlsplit(url).hostname == _HOST_WITH_403_FOR_404:
        return None
    if not response.ok:
        raise Unavailable(redact(f"{url} answered {response.status_code} {response.reason}"))
    return response
