"""Read an image: describe it, list its files with the packages that account for them, or pack some of them."""

import hashlib
import json
import os
import re
import shutil
import stat
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

from envdoctor.supervisor import installed, libc, machine
from envdoctor.supervisor.tracing.sources import find_owner

# It runs on any Python from 2.7 on.
_DESCRIBE = (
    "import sys; sys.path[:] = filter(None, sys.path); import json, platform; "
    "print('\\n' + json.dumps([platform.python_version(), sys.prefix, sys.path]))"
)
# What the engine mounts, and the logs and bookkeeping of package managers.
_SKIPPED = re.compile(
    r"/(proc|sys|dev|\.envdoctor[\w-]*|\.dockerenv|run/\.containerenv|etc/(hostname|hosts|resolv\.conf|mtab))"
    r"|/var/(log/(apt|(dpkg|alternatives|dnf[\w.]*|hawkey|yum)\.log)|lib/(apt|dpkg|dnf|yum))"
    r"|/var/cache/(apt|debconf|ldconfig|dnf|libdnf5|yum|zypp)"
    r"|.*/(\.cache/(pip|uv|rattler|conda)|\.?(conda|mamba|micromamba)/pkgs|conda-meta/history)"
)
_DPKG = "/var/lib/dpkg"
_ALTERNATIVES = "/etc/alternatives/"
_FRESH_CACHE = "/.envdoctor-ld.so.cache"

_resolve_folder = cache(os.path.realpath)


def describe_image() -> dict[str, Any]:
    """Return the image's user, its Python and that Python's packages. It must run as that user."""
    version, prefix, path = None, os.environ.get("CONDA_PREFIX"), []
    program = shutil.which("python") or shutil.which("python3")
    if program:
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            output = subprocess.check_output([program, "-B", "-c", _DESCRIBE], stdin=subprocess.DEVNULL, timeout=60)
            version, prefix, path = json.loads(output.strip().rpartition(b"\n")[2])
    return {
        "user": {"uid": os.getuid(), "gid": os.getgid(), "groups": os.getgroups(), "home": os.environ.get("HOME", "/")},
        "machine": machine.read_settings(),
        "python": version,
        "python_path": [os.path.realpath(folder) for folder in path],
        "interpreter": program if version else None,
        "prefix": prefix and os.path.realpath(prefix),
        "records": installed.read_records(path, prefix),
    }


class Scanner:
    """Scans the container that it runs in. It must run as root."""

    def __init__(self, python_path: list[str]) -> None:
        self._python_path = python_path
        # Path → a description of its content, mode and owner.
        self._files = dict(_walk("/"))
        self._packages: dict[str, dict[str, Any]] = {}
        # Path → "kind name". A path whose content is not what its package installed has no owner.
        self._owners: dict[str, str] = {}
        self._altered: set[str] = set()

    def scan(self) -> dict[str, Any]:
        """Return the files, their owners and the packages. A later kind of package wins a file."""
        self._add_apt_packages()
        for path in self._files:
            if path.endswith("/conda-meta"):
                self._add_conda_packages(os.path.dirname(path))
        sites = {os.path.split(path)[0] for path in self._files if path.endswith(".dist-info")}
        for site in sorted(sites, key=lambda site: ([*self._python_path, site].index(site), site)):
            for record in installed.read_pip_packages([site]).values():
                self._add_pip_package(record, site)
        for path in self._files:
            if path.startswith(_ALTERNATIVES) or self._files[path].startswith(f"link to {_ALTERNATIVES}"):
                owner = self._owners.get(os.path.realpath(path))
                if owner:
                    self._owners.setdefault(path, owner)
        found = {"files": self._files, "owners": self._owners, "altered": [*self._altered], "packages": self._packages}
        return found | _read_library_cache()

    def _claim(self, owner: str, listed: str, *, md5: str | None = None, sha256: str | None = None) -> None:
        """Record that a package installed a path, if the path still has the content that the package gave it."""
        folder, name = os.path.split(os.path.normpath(listed))
        path = os.path.join(_resolve_folder(folder), name)
        content = self._files.get(path, "")
        intact = bool(content)
        if content.startswith("file") and md5:
            intact = content.startswith(f"file {md5[:16]}")
        elif content.startswith("file") and sha256:
            intact = installed.has_content(path, sha256)
        if intact:
            self._owners[path] = owner
            self._altered.discard(path)
        elif path not in self._owners:
            self._altered.add(path)

    def _add_apt_packages(self) -> None:
        for paragraph in libc.read(f"{_DPKG}/status").split("\n\n"):
            fields = dict(re.findall(r"^([\w-]+): ?(.*(?:\n .*)*)", paragraph, re.MULTILINE))
            if not fields.get("Status", "").endswith(" installed"):
                continue
            name = fields["Package"]
            self._packages[f"apt {name}"] = {
                "version": fields["Version"],
                "requires": [fields[key] for key in ("Depends", "Pre-Depends") if key in fields],
                "provides": re.findall(r"(?:^|, *)([\w.+-]+)", fields.get("Provides", "")),
            }
            digests = dict(re.findall(r"^ (/.*) ([0-9a-f]{32})", fields.get("Conffiles", ""), re.MULTILINE))
            for stem in (name, f"{name}:{fields.get('Architecture')}"):
                for line in libc.read(f"{_DPKG}/info/{stem}.md5sums").splitlines():
                    digests["/" + line[34:]] = line[:32]
                for path in libc.read(f"{_DPKG}/info/{stem}.list").splitlines():
                    # Slim images are built without the documentation that their packages list.
                    if os.path.lexists(path) or not re.match(r"/usr/share/(doc|man|info|locale|lintian)", path):
                        self._claim(f"apt {name}", path, md5=digests.get(path))

    def _add_conda_packages(self, prefix: str) -> None:
        in_use = any(folder.startswith(f"{prefix}/lib/") for folder in self._python_path)
        for record in installed.read_conda_records(prefix):
            owner = f"conda {record['name']}"
            if self._python_path and not in_use:
                owner += f" in {prefix}"
            version, build = record["version"], record["build"]
            self._packages[owner] = {"version": version, "build": build, "requires": record.get("depends", [])}
            for file in [*record.get("files", []), f"conda-meta/{record['name']}-{version}-{build}.json"]:
                self._claim(owner, f"{prefix}/{file}")

    def _add_pip_package(self, record: installed.PipRecord, site: str) -> None:
        if record["manager"] != "pip" or f"{record['path']}/METADATA" in self._owners or "egg-info" in record["path"]:
            return
        owner = f"pip {record['name']}"
        if owner in self._packages:
            owner += f" in {site}"
        self._packages[owner] = {"version": record["version"], "requires": record["requires"], "site": site}
        for file, digest in installed.list_files(record).items():
            self._claim(owner, os.path.join(site, file), sha256=digest)


def _walk(folder: str) -> Iterator[tuple[str, str]]:
    for entry in os.scandir(folder):
        # JSON cannot hold a name that is not UTF-8.
        if _SKIPPED.fullmatch(entry.path) or not entry.name.isprintable():
            continue
        # conda's cache, whatever its prefix is called.
        if entry.name == "pkgs" and os.path.isdir(os.path.join(folder, "conda-meta")):
            continue
        status = entry.stat(follow_symlinks=False)
        access = f"mode {stat.S_IMODE(status.st_mode):o}, owner {status.st_uid}:{status.st_gid}"
        if entry.is_symlink():
            yield entry.path, f"link to {os.readlink(entry.path)}"
        elif entry.is_dir():
            yield entry.path, f"folder, {access}"
            yield from _walk(entry.path)
        elif entry.is_file():
            yield entry.path, f"file {_hash_file(entry.path)[:16]}, {status.st_size} bytes, {access}"


def _read_library_cache() -> dict[str, list[str]]:
    """Return the libraries in the loader's cache, and those that ldconfig would add to it or take out."""

    def run(*options: str) -> set[str]:
        output = subprocess.run(["/sbin/ldconfig", *options], capture_output=True, check=True).stdout
        return set(re.findall(r" => (.*)", output.decode(errors="replace")))

    with suppress(OSError, subprocess.SubprocessError):
        run("-X", "-C", _FRESH_CACHE)
        cached = run("-p")
        return {"cached_libraries": [*cached], "stale_libraries": [*cached ^ run("-p", "-C", _FRESH_CACHE)]}
    return {}


def _hash_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def pack_paths(paths: list[str], target: str) -> dict[str, Any]:
    """Archive the files, and all files in the folders. A link is stored as its file. Describe the single files."""
    with tarfile.open(target, "w", dereference=True) as archive:
        for file in dict.fromkeys(chain.from_iterable(map(_list_files, paths))):
            archive.add(file, file.lstrip("/"))
    real_paths = {path: os.path.realpath(path) for path in paths if os.path.isfile(path)}
    return {path: {"real_path": real, "owner": find_owner(real)} for path, real in real_paths.items()}


def _list_files(path: str) -> Iterator[str]:
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return filter(os.path.isfile, [path, *inside])
