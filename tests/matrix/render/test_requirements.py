from pathlib import Path

import pytest

from tests.matrix.reading import build_recipe, list_errors, write


def requirements(item):
    return build_recipe(f"run: x\npip: '{item}'").environment.pip


@pytest.mark.parametrize(
    "item",
    [
        "a",
        "a[x,y]>=1,<2",
        'a==1; platform_version == "1/2"',
        "a @ https://example.org/a.whl#sha256=00",
        "git+https://example.org/a@v1#egg=a",
    ],
)
def test_named_requirements_pass_through(item):
    assert requirements(item).named == (item,)


def test_files_are_read_in_with_paths_relative_to_each():
    write("needs/all.txt", "# top\na==1 \\\n  --hash=sha256:00  # why\n\n-r more.txt\n-c ../pins.txt\n--pre\n")
    Path("needs/more.txt").write_bytes("b\r\n-e ../project[test]\r\n".encode("utf-16"))
    write("pins.txt", "c<2")
    write("project/pyproject.toml")
    found = requirements("-r needs/all.txt")
    assert (found.named, found.constraints, found.options) == (("a==1", "b"), ("c<2",), ("--pre",))
    assert [(local.name, local.file.path, local.extras) for local in found.local] == [("project", "project", "[test]")]


@pytest.mark.parametrize("item", ["a-1-py3-none-any.whl", "./a-1-py3-none-any.whl", "a @ {uri}", "{uri}"])
def test_a_wheel_is_local_however_it_is_named(item):
    write("a-1-py3-none-any.whl")
    found = requirements(item.format(uri=Path("a-1-py3-none-any.whl").resolve().as_uri()))
    assert (found.named, [local.name for local in found.local]) == ((), ["a-1-py3-none-any.whl"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("-r r.txt", "Does one include itself?"),
        ("-r absent.txt", 'no file or folder "absent.txt"'),
        ("-r .", "Is a directory"),
        ("a=1", '"a=1" is not one requirement'),
        ("-e absent", 'no file or folder "absent"'),
        ("-f absent", 'no file or folder "absent"'),
        ("--index-url", "not an option"),
        ("--prefix x", "not an option"),
        ("a --config-settings x=y", "Options for one package"),
        ("--target /x", "not an option that envdoctor passes on"),
    ],
)
def test_an_error_in_a_file_names_that_file(text, words):
    write("r.txt", text)
    (error,) = list_errors("run: x\npip: -r r.txt")
    assert error.startswith('2:6: in "r.txt": ')
    assert words in error


@pytest.mark.parametrize("line", ["-e pkg", "-epkg", "--editable=pkg", '-e "pkg"', "-e pkg/", "-e file:pkg#egg=pkg"])
def test_an_editable_name_is_the_folder_beside_the_file(line):
    write("needs/pkg/pyproject.toml")
    write("needs/r.txt", line)
    found = requirements("-r needs/r.txt")
    assert (found.named, [local.file.path for local in found.local]) == ((), ["needs/pkg"])


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--require-hashes", ()),
        ("--use-feature=fast-deps --prefer-binary --pre", ("--prefer-binary", "--pre")),
        ("-ihttp://a/b  --trusted-host a:81", ("-i http://a/b", "--trusted-host a:81")),
        ('--extra-index-url="https://${TOKEN}@a/b"', ("--extra-index-url=https://${TOKEN}@a/b",)),
        ("--no-index -f 'my wheels'", ("--no-index", "-f {folder}/my%20wheels")),
    ],
)
def test_options_in_a_file(line, options):
    write("my wheels/a.whl")
    write("r.txt", line)
    expected = tuple(option.replace("{folder}", Path.cwd().as_uri()) for option in options)
    assert requirements("-r r.txt").options == expected
