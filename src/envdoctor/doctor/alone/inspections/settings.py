"""Suspect what is set up around the packages: variables, dotfiles, plug-ins, limits and the machine itself."""

import os
import re
import resource
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.doctor.real.contents import Installed
from envdoctor.privacy.variables import may_show
from envdoctor.state import Key
from envdoctor.supervisor.machine import read_settings
from envdoctor.trials.in_place.view import is_inside
from envdoctor.util.package_syntax import canonical_name

# Without these, a command is likelier to fail in a new way than to work.
_NEEDED = re.compile(r"LANG|LC_\w+|TERM|DISPLAY|\w*(?:CERT|CA_BUNDLE|PROXY)\w*", re.IGNORECASE)
# Programs and packages that live in the home folder, and keys.
_NOT_SETTINGS = re.compile(r"/(?:bin|lib|lib64|shims|libexec|\.ssh|\.gnupg|\.pyenv)/")
_ENCODING = re.compile(r"Unicode(?:En|De)codeError: '(?:ascii|latin-1|charmap)'|unsupported locale|\bASCII\b")
_LEADS = {
    r"SIGILL|Illegal instruction": "This processor may lack an instruction that a package was built for",
    r"version `(GLIBC_[\d.]+)' not found": "A package needs {}, which this system's C library lacks",
    r"CUDA driver|no CUDA-capable|NVIDIA driver|libcuda\.so": "The GPU's driver may be missing or too old",
    r"No space left on device|Disk quota exceeded": "A disk may be full",
    r"MemoryError|Cannot allocate memory": "There may be too little memory",
    r"(?m)([\w.+-]+): (?:command )?not found$": "The program {} is not on PATH",
    r"in name resolution|Name or service not known|Connection refused": "A server may be out of reach",
}


def inspect_variables(scene: Scene) -> Iterator[Suspect]:
    """Unset those that the output names, then those that languages and libraries are known to read, and then all."""
    variables = scene.state.select("env")
    unused = [name for name in variables if f"${name}" not in scene.case.command]
    quoted = {name for name, value in variables.items() if len(value) > 2 and value in scene.message}
    named = [name for name in unused if name in scene.log or name in quoted]
    others = [name for name in unused if not _NEEDED.fullmatch(name)]
    for name in named:
        yield Suspect(f"without {name}", [_unset(name)])
    known = [name for name in others if may_show(name, "a value")]
    yield Suspect("without the variables of languages and libraries", list(map(_unset, known)))
    yield Suspect("without your variables", list(map(_unset, others)))


def _unset(name: str) -> Edit:
    return Edit(Key("env", name), None, f"The command fails with the variable {name}, and passes without it")


def inspect_dotfiles(scene: Scene) -> Iterator[Suspect]:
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


def inspect_plugins(scene: Scene) -> Iterator[Suspect]:
    """Remove those that the failure went through, and then all that the run loaded."""
    lines = [line for each in scene.contents.packages.values() for line in each.package.requires if "extra" not in line]
    needed = {*map(canonical_name, lines), *scene.case.catalog.declared, "pip", "setuptools"}
    keys = [key for key in scene.used if key.name not in needed and _is_plugin(scene.packages[key])]
    edits = [Edit(key, None, f"The command fails with the plug-in {key.name}, and passes without it") for key in keys]
    for edit in edits:
        if edit.key in (*scene.named, *scene.in_stack):
            yield Suspect(f"without {edit.key.name}", [edit])
    yield Suspect("without plug-ins", edits)


def _is_plugin(installed: Installed) -> bool:
    groups = PathDistribution(Path(installed.record["path"])).entry_points.groups if installed.record else set()
    has_start_up_code = any(path.endswith(".pth") for path in installed.files)
    return has_start_up_code or bool(groups - {"console_scripts", "gui_scripts"})


def inspect_limits(scene: Scene) -> Iterator[Suspect]:
    """Raise the limit, or set the locale."""
    own = read_settings()

    def change(name: str, value: str, sentence: str) -> Suspect:
        return Suspect(f"{name}={value}", [Edit(Key("machine", name), value, sentence, (value, own.get(name)))])

    if re.search(r"Too many open files|unable to open database file", scene.log) and "open_files" in own:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        highest = 1 << 20 if hard == resource.RLIM_INFINITY else hard
        for limit in dict.fromkeys(min(soft * factor, highest) for factor in (4, 64) if soft < highest):
            yield change("open_files", str(limit), f"The limit of {soft} open files is too low; {limit} works")
    if scene.run.classification.signal == "SIGSEGV" and own["stack"] not in ("unlimited", "256M"):
        yield change("stack", "256M", f"The command crashes with a stack of {own['stack']}, and not with 256M")
    if scene.run.classification.signal == "SIGBUS" or "/dev/shm" in scene.log:
        yield change("shm", "4G", f"/dev/shm is too small, at {own.get('shm')}")
    if _ENCODING.search(scene.log):
        sentence = f"The command fails with the locale {own['locale']}"
        yield Suspect("LC_ALL=C.UTF-8", [Edit(Key("env", "LC_ALL"), "C.UTF-8", sentence)])


def inspect_machine(scene: Scene) -> Iterator[Suspect]:
    """Add a lead for what the error points at, and no trial can change."""
    text = f"{scene.message}\n{scene.run.log[-2000:]}"
    for pattern, lead in _LEADS.items():
        if sign := re.search(pattern, text):
            scene.add_lead(lead.format(*sign.groups()))
    yield from ()
