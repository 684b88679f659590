"""Compare the locks of two cells or runs."""

from envdoctor.results.model import Lock, PackageChanges


def diff_locks(before: Lock, after: Lock) -> PackageChanges:
    """Return the old and the new version of each package that differs, by name.

    If packages of two kinds have one name and both differ, the later one is listed as `kind:name`.
    """
    changes: PackageChanges = {}
    new_by_kind = after.versions_by_kind()
    for kind, old in before.versions_by_kind().items():
        new = new_by_kind[kind]
        if old == new:
            continue
        for name in sorted({name for name, _ in old.items() ^ new.items()}):
            key = f"{kind}:{name}" if name in changes else name
            changes[key] = (old.get(name), new.get(name))
    return changes
