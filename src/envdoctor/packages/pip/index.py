"""Ask pip indexes directly."""

from contextlib import suppress
from urllib.parse import urlsplit

import requests
from packaging.utils import canonicalize_name

from envdoctor.errors import Unavailable
from envdoctor.packages.network import TIMEOUT, http_session, root_cause
from envdoctor.packages.pip.settings import Indexes
from envdoctor.packages.secrets import redact

# It answers 403 for any project that it lacks.
_FORBIDS_WHAT_IT_LACKS = "download.pytorch.org"


def list_releases(indexes: Indexes, project: str) -> dict[str, bool]:
    """Each version, and whether all its files are yanked."""
    from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage, parse_filename

    yanked: dict[str, bool] = {}
    for index in indexes.all:
        if not index.startswith("file:") and (response := _page(index, project, ACCEPT_JSON_PREFERRED)):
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


def require_answers(indexes: Indexes, project: str) -> None:
    """When it looks in every index, uv takes a 401 or 403 for "no such project", and does not mention it."""
    for index in indexes.all:
        if not index.startswith("file:"):
            _page(index, project, "*/*")


def _page(index: str, project: str, accept: str) -> requests.Response | None:
    url = f"{index.rstrip('/')}/{project}/"
    try:
        with http_session() as session:
            response = session.get(url, timeout=TIMEOUT, headers={"Accept": accept})
    except requests.RequestException as error:
        raise Unavailable(redact(f"{url} cannot be reached: {root_cause(error)}")) from None
    if response.status_code == 404 or (
        response.status_code == 403 and urlsplit(url).hostname == _FORBIDS_WHAT_IT_LACKS
    ):
        return None
    if not response.ok:
        raise Unavailable(redact(f"{url} answered {response.status_code} {response.reason}"))
    return response
