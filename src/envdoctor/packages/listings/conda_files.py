"""Read conda's environment.yml, and with rattler pixi.lock and conda-lock.yml."""

import platform
import re
import sys
from tempfile import NamedTemporaryFile

from msgspec.structs import replace

from envdoctor.packages.listings.lines import make_conda_package, read_conda_pin, read_lines
from envdoctor.packages.listings.locks import find_host, make_package
from envdoctor.packages.listings.model import Listing, Target


def read_environment_file(text: str, target: Target) -> Listing:
    """Read what `conda env export` or a person wrote. To conda, `numpy=1.26` is any 1.26.x."""
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
    channels = [each for each in document.get("channels") or () if each != "nodefaults"]
    listing = Listing([], hides_sources=True, channels=channels)
    for item in document["dependencies"]:
        if isinstance(item, dict):
            pip = read_lines("\n".join(item["pip"]), target)
            listing.packages.extend(pip.packages)
            listing.unpinned.extend(pip.unpinned)
        elif package := read_conda_pin(re.sub(r" *(=+) *", r"\1", item).removesuffix(".*")):
            listing.packages.append(
                replace(package, is_series=item.endswith(".*") or not (package.build or "==" in item))
            )
        elif item != "pip":  # conda asks for it beside any pip section
            listing.unpinned.append(item)
    return listing


def read_conda_lock(text: str, target: Target) -> Listing:
    """Return one environment of a lock on the target's platform, or with no markers all that the lock has."""
    import rattler

    with NamedTemporaryFile("w", encoding="utf-8", prefix="envdoctor-") as file:
        print(text, file=file, flush=True)
        try:
            lock = rattler.LockFile.from_path(file.name)  # type: ignore[arg-type]
        except Exception as error:  # rattler's errors have no common class
            raise ValueError(str(error)) from None
    environments = dict(lock.environments())
    subdir = target.markers and _name_subdir(target.markers)
    names = [target.environment if target.environment in environments else "default"] if subdir else environments
    listing = Listing([], tool="pixi" if "environments:" in text else None)
    for environment in map(environments.__getitem__, names):
        platforms = [each for each in environment.platforms() if subdir in (None, str(each.subdir))]
        if not platforms:
            raise ValueError(f"it has no packages for {subdir}")
        for package in (each for one in platforms[: 1 if subdir else None] for each in environment.packages(one) or ()):
            place = str(package.location)
            if isinstance(package, rattler.PypiLockedPackage):
                is_release = place.startswith("http") and place.endswith((".whl", ".tar.gz", ".zip"))
                source = None if is_release else re.sub(r"\?[^#]*#", "@", place.removeprefix("direct+"))
                is_project = bool(source) and "://" not in place and not place.endswith(".whl")
                listed = make_package(
                    package.name, None if is_project else package.version, source, is_project, find_host([place])
                )
                listing.packages.append(listed)
            elif file_name := re.fullmatch(r"(.*)/[^/]+-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)", place):
                version = str(package.version)  # type: ignore[attr-defined]
                listing.packages.append(make_conda_package(package.name, version, file_name[3], file_name[1]))
    return listing


def _name_subdir(markers: dict[str, str]) -> str:
    system = {"darwin": "osx", "win32": "win"}.get(markers.get("sys_platform", sys.platform), "linux")
    machine = markers.get("platform_machine") or platform.machine()
    return f"{system}-{'64' if machine == 'x86_64' else machine}"
