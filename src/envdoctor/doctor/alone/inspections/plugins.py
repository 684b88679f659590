"""Suspect a package that loads itself into another, and that nothing asks for."""

from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.real.contents import Installed
from envdoctor.util.package_names import canonical_name


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Remove those that the failure went through, and then all that the run loaded."""
    lines = [line for each in scene.contents.packages.values() for line in each.package.requires if "extra" not in line]
    needed = {*map(canonical_name, lines), *scene.case.catalog.declared, "pip", "setuptools"}
    keys = [key for key in scene.used if key.name not in needed and _is_plugin(scene.packages[key])]
    edits = [Edit(key, None, f"The command fails with the plug-in {key.name}, and passes without it") for key in keys]
    yield from (
        Suspect(f"without {edit.key.name}", [edit]) for edit in edits if edit.key in (*scene.named, *scene.in_stack)
    )
    yield Suspect("without plug-ins", edits)


def _is_plugin(installed: Installed) -> bool:
    groups = PathDistribution(Path(installed.record["path"])).entry_points.groups if installed.record else set()
    has_start_up_code = any(path.endswith(".pth") for path in installed.files)
    return has_start_up_code or bool(groups - {"console_scripts", "gui_scripts"})
