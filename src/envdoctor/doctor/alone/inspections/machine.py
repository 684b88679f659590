"""Name what the error points at, and no trial can change."""

import re
from collections.abc import Iterator

from envdoctor.doctor.alone.model import Scene, Suspect

_LEADS = {
    r"SIGILL|Illegal instruction": "This processor may lack an instruction that a package was built for",
    r"version `(GLIBC_[\d.]+)' not found": "A package needs {}, which this system's C library lacks",
    r"CUDA driver|no CUDA-capable|NVIDIA driver|libcuda\.so": "The GPU's driver may be missing or too old",
    r"No space left on device|Disk quota exceeded": "A disk may be full",
    r"MemoryError|Cannot allocate memory": "There may be too little memory",
    r"(?m)([\w.+-]+): (?:command )?not found$": "The program {} is not on PATH",
    r"in name resolution|Name or service not known|Connection refused": "A server may be out of reach",
}


def inspect(scene: Scene) -> Iterator[Suspect]:
    """Add a lead for each sign. It proposes no edit."""
    text = f"{scene.message}\n{scene.run.log[-2000:]}"
    for pattern, lead in _LEADS.items():
        if sign := re.search(pattern, text):
            scene.add_lead(lead.format(*sign.groups()))
    yield from ()
