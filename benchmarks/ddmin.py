"""The baseline for `diagnose`: textbook ddmin over two pinned lists, in one environment that uv changes for each trial.

It works as whichdep and culpip describe themselves. It names packages, not releases.
"""

import subprocess
import tempfile
from pathlib import Path


def pins(path):
    return dict(line.strip().split("==") for line in Path(path).read_text().splitlines() if "==" in line)


def trial(uv, folder, packages, repro):
    """True if the repro passes, False if it fails, None if these pins cannot be installed together."""
    wanted = [f"{name}=={version}" for name, version in packages.items() if version]
    install = [uv, "pip", "install", "-q", "--exact", "--only-binary", ":all:", "--python", folder, *wanted]
    if subprocess.run(install, capture_output=True).returncode:
        return None
    return subprocess.run([f"{folder}/bin/python", repro], capture_output=True, timeout=300).returncode == 0


def causes(uv, python, good, bad, repro):
    """Each minimal set of changes that breaks `good`, and the number of trials."""
    seen, scratch = {}, tempfile.TemporaryDirectory()
    subprocess.run([uv, "venv", "-q", "--python", python, scratch.name], check=True)

    def passes(applied):
        key = frozenset(applied)
        if key not in seen:
            seen[key] = trial(uv, scratch.name, {**good, **{name: bad.get(name) for name in key}}, repro)
        return seen[key]

    def minimise(changes):
        parts = 2
        while len(changes) > 1:
            size = -(-len(changes) // parts)
            chunks = [changes[at : at + size] for at in range(0, len(changes), size)]
            rests = [[name for name in changes if name not in chunk] for chunk in chunks]
            if smaller := next((chunk for chunk in chunks if passes(chunk) is False), None):
                changes, parts = smaller, 2
            elif smaller := next((rest for rest in rests if passes(rest) is False), None):
                changes, parts = smaller, max(parts - 1, 2)
            elif parts >= len(changes):
                break
            else:
                parts = min(parts * 2, len(changes))
        return changes

    left, found = sorted(name for name in good | bad if good.get(name) != bad.get(name)), []
    assert passes([]) and passes(left) is False, "the two ends do not differ"
    while left and passes(left) is False:
        found.append(minimise(left))
        left = [name for name in left if name not in found[-1]]
    return found, len(seen)
