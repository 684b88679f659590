from msgspec.structs import replace

from envdoctor.doctor.images.compare import ImageComparison, ImageContents
from envdoctor.doctor.images.trials import Planner, Wheel
from envdoctor.engines.docker.image_runner import ImageFacts, User
from envdoctor.engines.docker.inside.scan import _walk
from envdoctor.packages.ecosystem import Package
from envdoctor.search.causes.model import Link
from envdoctor.state import PYTHON, Key

FOLDER = "folder, mode 755, owner 0:0"


def image(files, packages=None, altered=(), python=None):
    """`files` maps a path to its content, or to its content and its package."""
    contents, owners = {}, {}
    for path, entry in files.items():
        content, owner = entry if isinstance(entry, tuple) else (entry, None)
        contents[path] = content if content.startswith(("folder", "link")) else f"file {content}, mode 644, owner 0:0"
        if owner:
            owners[path] = owner
    path = [f"/usr/local/lib/python{python}", f"/usr/local/lib/python{python}/site-packages"] if python else []
    probe = ImageFacts(User(0, 0, [], "/root"), {}, python, path, None, None, {"pip": [], "conda": {}})
    return ImageContents(contents, owners, set(altered), packages or {}), probe


def compare(good, bad):
    return ImageComparison({"good": good[0], "bad": bad[0]}, {"good": good[1], "bad": bad[1]})


def test_a_package_takes_its_files_and_folders_but_not_a_file_that_was_edited():
    files = {"/a": (FOLDER, "apt a"), "/a/liba.so.1": ("1", "apt a"), "/a.conf": "edited", "/etc/ld.so.cache": "1"}
    comparison = compare(image(files, {"apt a": Package("1")}, altered=["/a.conf"]), image({"/etc/ld.so.cache": "2"}))
    assert list(comparison.differences) == [Key("apt", "a"), Key("file", "/a.conf")]
    changes, _ = Planner(comparison).plan("good", {Key("apt", "a"): None})
    assert (changes.remove, changes.copy, changes.ldconfig) == (["/a/liba.so.1", "/a"], {}, True)


def test_a_file_deleted_from_an_unchanged_package_is_a_difference_of_its_own():
    packages = {"apt a": Package("1")}
    comparison = compare(image({"/x": ("1", "apt a")}, packages), image({}, packages, altered=["/x"]))
    assert list(comparison.differences) == [Key("file", "/x")]


def test_bytecode_follows_its_source():
    def build(content):
        return image({"/m.py": content, "/__pycache__/m.cpython-311.pyc": content, "/__pycache__/n.x.pyc": content})

    comparison = compare(build("1"), build("2"))
    assert comparison.paths == {Key("file", "/m.py"): ["/__pycache__/m.cpython-311.pyc", "/m.py"]}


def test_lib_and_usr_lib_are_one_place():
    old = image({"/lib": FOLDER, "/lib/x": ("1", "apt a"), "/lib/same": "1"}, {"apt a": Package("1")})
    new = image(
        {"/lib": "link to usr/lib", "/usr/lib/x": ("2", "apt a"), "/usr/lib/same": "1"}, {"apt a": Package("2")}
    )
    comparison = compare(old, new)
    assert list(comparison.differences) == [Key("apt", "a")]
    changes, _ = Planner(comparison).plan("good", {Key("apt", "a"): "2"})
    assert (changes.remove, list(changes.copy), changes.links) == (["/lib/x"], ["/usr/lib/x"], {"/lib/x": "/usr/lib/x"})


def test_with_another_python_a_package_keeps_its_version_through_a_wheel():
    def build(python, version):
        site = f"/usr/local/lib/python{python}/site-packages"
        files = {
            f"/usr/local/bin/python{python}": python,
            f"{site}/a.py": (version, "pip a"),
            f"{site}/b.py": ("1", "pip b"),
        }
        return image(files, {"pip a": Package(version, site=site), "pip b": Package("1", site=site)}, python=python)

    comparison = compare(build("3.11", "1"), build("3.12", "2"))
    assert list(comparison.differences) == [PYTHON, Key("pip", "a")]
    site = "/usr/local/lib/python3.12/site-packages"
    changes, wheels = Planner(comparison).plan("good", {PYTHON: "3.12"})
    assert set(changes.copy) == {"/usr/local/bin/python3.12", f"{site}/a.py", f"{site}/b.py"}
    assert (changes.uninstall, wheels) == ([f"{site}/a.py"], [Wheel("a", "1", "3.12", site)])


def test_a_package_is_linked_only_to_what_the_other_image_lacks():
    names = ["apt new", "apt fine", "pip new", "pip fine", "conda new", "conda fine"]
    old = {name: Package("1", build="h0") for name in names}
    new = {name: Package("2", build="h0") for name in names} | {
        "apt mailer": Package("1", provides=["mail"]),
        "apt a": Package("1", ["new (>= 2), fine (>= 1), gone | mail"]),
        "pip a": Package("1", ["New>=2", "fine", "fine>=2; extra == 'x'"]),
        "conda a": Package("1", ["new >=2,<3.0a0", "fine 1.* h*"]),
    }
    assert set(compare(image({}, old), image({}, new)).list_links()) == {
        Link("bad", Key("apt", "a"), Key("apt", "mailer")),
        *(Link("bad", Key(kind, "a"), Key(kind, "new")) for kind in ("apt", "pip", "conda")),
    }


def test_a_python_that_was_built_again_is_one_difference():
    def build(library, module):
        files = {"/usr/local/lib/libpython3.12.so.1.0": library, "/usr/local/lib/python3.12/site-packages/a.py": module}
        return image(files | {"/usr/local/lib/python3.12/lib-dynload/_ssl.so": module}, python="3.12")

    comparison = compare(build("1", "1"), build("2", "2"))
    assert list(comparison.differences) == [PYTHON, Key("file", "/usr/local/lib/python3.12/site-packages/a.py")]
    assert comparison.differences[PYTHON].bad == "3.12 (build 2)"
    assert len(Planner(comparison).plan("good", {PYTHON: "3.12 (build 2)"})[0].copy) == 2
    assert PYTHON not in compare(build("1", "1"), build("1", "2")).differences


def test_rpm_packages_are_said_to_be_unknown():
    comparison = compare(*(image({"/usr/lib/sysimage/rpm/rpmdb.sqlite": n, "/usr/bin/a": n}) for n in "12"))
    assert (comparison.list_unread_managers("bad"), list(comparison.differences)) == (
        ["RPM"],
        [Key("file", "/usr/bin/a")],
    )
    assert compare(image({"/var/lib/rpm": FOLDER}), image({})).list_unread_managers("good") == []


def test_a_folder_of_libraries_takes_effect_through_ldconfig():
    listed, cache = Key("file", "/etc/ld.so.conf.d/a.conf"), Key("file", "/etc/ld.so.cache")
    (good, probe), (bad, _) = image({listed.name: "1", cache.name: "1"}), image({cache.name: "2"})
    good = replace(good, cached_libraries={"/a/liba.so"}, stale_libraries={"/a/libunused.so"}), probe
    comparison = compare(good, (bad, probe))
    assert list(comparison.differences) == [listed]
    assert Planner(comparison).plan("good", {listed: None})[0].ldconfig
    stale = compare(good, (replace(bad, stale_libraries={"/a/liba.so"}), probe))
    assert list(stale.differences) == [cache, listed]
    assert not Planner(stale).plan("good", {listed: None})[0].ldconfig


def test_the_cache_of_conda_is_not_scanned(tmp_path):
    for folder in ("miniforge3/conda-meta", "miniforge3/pkgs/a", "home/.conda/pkgs/a", "app/pkgs"):
        (tmp_path / folder).mkdir(parents=True)
    assert [path for path, _ in _walk(str(tmp_path)) if "/pkgs" in path] == [f"{tmp_path}/app/pkgs"]
