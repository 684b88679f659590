"""Suspect a limit or a locale that the error points at."""

import re
import resource
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Edit, Scene, Suspect
from envdoctor.state import Key
from envdoctor.supervisor.machine import read_settings

_ENCODING = re.compile(r"Unicode(?:En|De)codeError: '(?:ascii|latin-1|charmap)'|unsupported locale|\bASCII\b")


def inspect(scene: Scene) -> Iterator[Suspect]:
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
