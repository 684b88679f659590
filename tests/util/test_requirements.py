from packaging import markers

from envdoctor.packages.ecosystem import linux_markers, parse_requirements


def test_requirements_for_a_container_do_not_depend_on_this_machine(monkeypatch):
    mac = markers.default_environment() | {"sys_platform": "darwin"}
    monkeypatch.setattr(markers, "default_environment", mac.copy)
    lines = [
        "linux; sys_platform == 'linux'",
        "mac; sys_platform == 'darwin'",
        "patched; python_full_version >= '3.9.2'",
        "new; python_version >= '3.10'",
        "optional; extra == 'all'",
        "not valid",
    ]
    assert [found.name for found in parse_requirements(lines, linux_markers("3.9"))] == ["linux", "patched"]
    assert [found.name for found in parse_requirements(lines[:2], {})] == ["mac"]
