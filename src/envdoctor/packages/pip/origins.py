"""Find the index that a release belongs to, so that it is never asked of another."""

from collections.abc import Sequence

from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.packages.pip.index import check_has_packages, list_files, list_releases
from envdoctor.packages.pip.settings import Indexes, is_pypi
from envdoctor.privacy.urls import clean_urls, remove_credentials
from envdoctor.util.fs import file_sha256
from envdoctor.util.versions import sort_key


def find_own_index(indexes: Indexes, name: str, version: str, declared: Sequence[str] = ()) -> str | None:
    """Return a release's private index, without credentials, or None if the default index will do.

    `declared` are the indexes that a lock or a listing allows for it. With none, it came from one of the user's.
    Raise Uninstallable if its index is not configured, or does not have it.
    """
    # The only remote index is PyPI, or stands for it.
    own = [url for url in (*indexes.find_links, *indexes.all) if [url] != indexes.remote] if indexes.remote else []
    private = [url for url in declared or own if not is_pypi(url)]
    configured = []
    for address in private:
        url = indexes.find(address)
        if url is None and len(private) < len(declared) and _lacks_project(indexes, address, name):
            continue
        if url is None:
            advice = "Add it to UV_INDEX or to pip's settings"
            raise Uninstallable(f"the index {clean_urls(address)} is not one of yours. {advice}")
        configured.append(url)
    for url in configured:
        if _has_release(indexes, url, name, version) and (declared or not _is_copy(indexes, url, name)):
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


def _lacks_project(indexes: Indexes, url: str, name: str) -> bool:
    """Return whether an index is seen to work, and to have no project of this name."""
    try:
        if url.startswith("file:") or list_files(indexes, url, name):
            return False
        check_has_packages(indexes, url, ())
    except Unavailable:
        return False
    return True


def _is_copy(indexes: Indexes, url: str, name: str) -> bool:
    """Return whether a folder of packages has the default index's own file of a project, and so is only a cache."""
    if not (url.startswith("file:") and indexes.default in indexes.remote):
        return False
    [folder] = indexes.only(url).folders
    files = [(folder / file.filename, file.digests) for file in list_files(indexes, str(indexes.default), name)]
    return any(path.is_file() and file_sha256(path) == digests.get("sha256") for path, digests in files)
