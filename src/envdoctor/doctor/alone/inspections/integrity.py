"""Suspect packages whose files are not as they were installed, and what an old version has left behind."""

import glob
import os
import re
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.real.contents import read_or_empty
from envdoctor.doctor.real.ends import PUBLISHED
from envdoctor.state import Key
from envdoctor.supervisor.installed import PipRecord


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Reinstall what is damaged, remove a package that wrote over another, and hide leftovers."""
    contents = scene.contents
    likely = [*scene.named, *scene.in_stack, *scene.used]
    unusual = scene.state.select("install")
    damaged = [each for each in contents.packages.values() if each.damaged and each.key.name in unusual]
    damaged.sort(key=lambda each: likely.index(each.key) if each.key in likely else len(likely))
    whole = {
        each: Edit(Key("install", each.key.name), None, f"{each.key.name} is damaged: {contents.describe_damage(each)}")
        for each in damaged
    }
    for installed in damaged:
        rivals = {each.key for path in installed.damaged for each in contents.owners.get(path, ())} - {installed.key}
        for rival in sorted(rivals):
            # Removing it takes the shared files too, so the other must be installed again.
            sentence = f"{rival.name} has written over files of {installed.key.name}"
            yield Suspect(f"{installed.key.name} without {rival.name}", [whole[installed], Edit(rival, None, sentence)])
    yield Suspect("a fresh copy of each damaged package", list(whole.values()))
    if not scene.environment.root:
        yield Suspect("without the files that no package owns", list(_hide_leftovers(scene)))
    for key in likely[:3]:
        installed = scene.packages[key]
        if installed is contents.packages.get(key) and _may_lack_extension(scene, installed.record):
            sentence = f"{key.name} was built here, and differs from its published wheel"
            edit = Edit(Key("install", key.name), PUBLISHED, sentence, (None, "built here"))
            yield Suspect(f"the published wheel of {key.name}", [edit])


def _hide_leftovers(scene: Scene) -> Iterator[Edit]:
    if re.search(r"marshal data|bad magic number", scene.message):
        cached = [path for path in scene.run.opened if path.endswith(".pyc") and os.path.isfile(path)]
        yield from (scene.hide("file", path, f"The bytecode in {path} is damaged") for path in cached[-1:])
    for name, path in scene.contents.loose.items():
        was_used = not scene.run.opened or any(each.startswith(path.removesuffix(".py")) for each in scene.run.opened)
        is_named_folder = name in scene.message and not glob.glob(f"{glob.escape(path)}/*.py") and os.path.isdir(path)
        is_leftover = is_named_folder or "/" in name or name.endswith((".dist-info", ".pth", "customize.py"))
        # easy-install.pth leads to editable projects.
        if is_leftover and name != "easy-install.pth" and (was_used or not name.endswith(".so")):
            yield scene.hide("file", path, f"{path} belongs to no installed package")


def _may_lack_extension(scene: Scene, record: PipRecord | None) -> bool:
    """Return whether a package may be a build from source. An installer does not say so, but its wheel's tag does."""
    if not record or record["source"] or "Error" not in scene.message:
        return False
    wheel = read_or_empty(f"{record['path']}/WHEEL")
    return bool(wheel) and (record["built_from_source"] or "-linux_" in wheel)
