"""Find the index that a release belongs to, so that it is never asked of another."""

from collections.abc import Sequence

from envdoctor.errors import Uninstallable
from envdoctor.packages.pip.index import list_files, list_releases
from envdoctor.packages.pip.settings import Indexes, is_pypi
from envdoctor.privacy.urls import clean_urls, remove_credentials
from envdoctor.util.versions import sort_key


def find_own_index(indexes: Indexes, name: str, version: str, declared: Sequence[str] = ()) -> str | None:
    """Return a release's private index, without credentials, or None if the default index will do.

    `declared` are the indexes that a lock or a listing allows for it. With none, it came from one of the user's.
    Raise Uninstallable if its index is not configured, or does not have it.
    """
    private = [url for url in declared or indexes.remote if not is_pypi(url)]
    if not declared and len(indexes.remote) < 2:
        return None
    configured = []
    for address in private:
        url = indexes.find(address)
        if url is None:
            advice = "Add it to UV_INDEX or to pip's settings"
            raise Uninstallable(f"the index {clean_urls(address)} is not one of yours. {advice}")
        configured.append(url)
    for url in configured:
        if _has_release(indexes, url, name, version):
            return remove_credentials(url)
    if declared and len(private) == len(declared):
        # What a page of links has is not known, so uv is left to find out.
        links = [url for url in configured if url in indexes.find_links]
        if links:
            return remove_credentials(links[0])
        raise Uninstallable(f"the index {clean_urls(private[0])} does not have that release")
    return None


def _has_release(indexes: Indexes, url: str, name: str, version: str) -> bool:
    if url.startswith("file:") or url in indexes.find_links:
        versions = list(list_releases(indexes.only(url), name))
    else:
        versions = [str(file.version) for file in list_files(indexes, url, name)]
    wanted = sort_key(version, "version")
    # As in pip, 2.1.0 is also 2.1.0+cpu.
    return any(wanted in (sort_key(each, "version"), sort_key(each.partition("+")[0], "version")) for each in versions)
