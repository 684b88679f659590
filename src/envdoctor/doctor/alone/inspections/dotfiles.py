"""Suspect settings in the home folder."""

import os
import re
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Scene, Suspect
from envdoctor.trials.in_place.view import is_inside

# Programs and packages that live in the home folder, and keys.
_NOT_SETTINGS = re.compile(r"/(?:bin|lib|lib64|shims|libexec|\.ssh|\.gnupg|\.pyenv)/")


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Hide the dotfiles that the run read. Where that is not known, take those that its output names."""
    environment = scene.environment
    homes = [] if environment.root else environment.list_folders("HOME")
    paths = dict.fromkeys(map(os.path.realpath, scene.run.opened or re.findall(r"/[\w./-]+", scene.log)))
    own = [os.getcwd(), str(environment.prefix), *environment.path]
    edits = []
    for path in paths:
        is_dotfile = any(path.startswith(f"{home}/.") for home in homes) and not _NOT_SETTINGS.search(path)
        is_input = os.path.basename(path) in scene.case.command or is_inside(path, set(own) - set(homes))
        if is_dotfile and os.path.isfile(path) and not is_input:
            edits.append(scene.hide("file", path, f"The command fails with {path}, and passes without it"))
    yield Suspect("without the dotfiles that it read", sorted(edits, key=lambda edit: edit.key.name not in scene.log))
