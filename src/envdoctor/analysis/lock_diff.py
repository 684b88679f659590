from envdoctor.results.model import Lock, PackageChanges


def diff_locks(before: Lock, after: Lock) -> PackageChanges:
    """By name. Where two kinds of package with one name both differ, the later is `conda:name` or `apt:name`."""
    changes: PackageChanges = {}
    for kind, old, new in (
        ("pip", before.pip, after.pip),
        ("conda", before.conda, after.conda),
        ("apt", before.apt, after.apt),
        ("git", before.commits, after.commits),
    ):
        if old != new:
            for name in sorted({name for name, _ in old.items() ^ new.items()}):
                changes[f"{kind}:{name}" if name in changes else name] = (old.get(name), new.get(name))
    return changes
