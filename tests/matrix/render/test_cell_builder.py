from pathlib import Path

import pytest

from envdoctor.matrix.expand.cells import expand, with_axis
from envdoctor.matrix.load import load
from envdoctor.matrix.model import AxisTarget, Discovery
from envdoctor.matrix.recipe import FileRef, Recipe
from tests.matrix.reading import build_recipe, expand_cells, parse_matrix, write

NIGHTLY = """
    run: x
    axes:
      tf:
        values:
          1.15.5: {python: 3.7, pip: tensorflow==1.15.5}
          nightly: {python: 3.12, discover: {pip: tf-nightly, last: 2, prereleases: true}}
      opt: [0, 2]
    exclude: {tf: nightly, opt: 0}
    include: {tf: nightly, std: 17}
"""


def environments(text):
    return [cell.recipe.environment for cell in expand_cells(text)]


def test_nothing_but_run_is_needed():
    assert build_recipe("run: x") == Recipe("x", timeout=600, setup_timeout=3600, network=False, trace=True)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("timeout", "90", 90),
        ("timeout", "1.5s", 1.5),
        ("build_timeout", "10m", 600),
        ("setup_timeout", "1h30m", 5400),
        ("memory", "512M", 512 << 20),
        ("memory", "1.5 GiB", 3 << 29),
        ("network", "True", True),
        ("trace", "off", False),
        ("repeat", "3", 3),
        ("output", "'[[:alpha:]]'", "[[:alpha:]]"),
    ],
)
def test_converted_scalars(key, text, value):
    assert getattr(build_recipe(f"run: x\n{key}: {text}"), key) == value


def test_a_date_means_its_end_and_a_time_is_made_utc():
    found = environments("run: x\naxes: {as_of: [2023-09-30, '2023-09-30T12:00:00+02:00']}")
    assert [environment.as_of for environment in found] == ["2023-09-30T23:59:59Z", "2023-09-30T10:00:00Z"]


@pytest.mark.parametrize(
    ("text", "python"),
    [("", None), ("pip: a", "3.12"), ("pip: a\npython: 3.10", "3.10"), ("pip: a\nconda: python=3.9", None)],
)
def test_the_default_python(text, python):
    assert build_recipe(f"run: x\n{text}").environment.python == python


def test_package_and_variable_axes():
    axis = "run: x\naxes: {{a: {{{}: pkg, values: [1.10, latest, none]}}}}".format
    assert [found.pip.named for found in environments(axis("pip"))] == [("pkg==1.10",), ("pkg",), ()]
    assert [found.conda for found in environments(axis("conda"))] == [("pkg=1.10",), ("pkg",), ()]
    assert [found.apt for found in environments(axis("apt"))] == [("pkg=1.10",), ("pkg",), ()]
    assert [cell.recipe.env for cell in expand_cells(axis("env"))] == [{"pkg": "1.10"}, {"pkg": "latest"}, {}]


def test_a_value_sets_its_variable_to_the_word_none():
    assert build_recipe("run: x\naxes: {a: {env: V, values: {none: {env: {V: none}}}}}").env == {"V": "none"}


def test_lists_are_appended_mappings_merged_and_scalars_replaced():
    recipe = build_recipe("""
        {run: shared, apt: aa, env: {A: shared, B: shared}, timeout: 1, axes: {
          x: {values: {1: {run: own, apt: bb, env: {B: x}, timeout: 60}}},
          y: {apt: dd, values: {2: {apt: cc, env: {C: y}, timeout: 1m}}}}}
    """)
    assert (recipe.run, recipe.timeout, recipe.env) == ("own", 60, {"A": "shared", "B": "x", "C": "y"})
    assert recipe.environment.apt == ("aa", "bb", "cc", "dd=2")


def test_a_conflict_in_an_excluded_cell_is_ignored():
    text = "run: x\naxes: {python: [3.8, 3.9], a: {values: {old: {python: 3.8}}}}\nexclude: {python: 3.9}"
    assert build_recipe(text).environment.python == "3.8"


def test_python_base_and_as_of_are_the_only_added_keys_that_reach_the_recipe():
    cells = expand_cells("run: x\npython: 3.8\naxes: {a: [1, 2]}\ninclude: {a: 2, python: 3.9, base: img, timeout: 1}")
    found = [(cell.recipe.environment.python, cell.recipe.environment.base, cell.recipe.timeout) for cell in cells]
    assert found == [("3.8", None, 600), ("3.9", "img", 600)]


@pytest.mark.parametrize(
    ("keys", "distinct"),
    [
        (["base: img", "platform: linux/arm64", "apt: make", "python: 3.9", "conda: a", "pip: a", "sources: f"], True),
        (["pip_wheels_only: true", "pip_isolation: false", "pip_index: 'https://example.org'", "setup: a"], True),
        (["as_of: 2020-01-01", "dockerfile: RUN a"], True),
        (["setup_timeout: 1", "files: f", "env: {A: b}", "vars: {a: b}", "build: a", "run: a", "output: a"], False),
        (["timeout: 1", "memory: 1G", "network: on", "repeat: 2", "trace: off", "ignore_crashes: a"], False),
    ],
)
def test_which_keys_change_the_environment(keys, distinct):
    write("f")
    values = ", ".join(f"{number}: {{{key}}}" for number, key in enumerate(["", *keys]))
    cells = expand_cells(f"run: x\naxes: {{a: {{values: {{{values}}}}}}}")
    assert len({cell.environment for cell in cells}) == (len(cells) if distinct else 1)


def test_files_in_their_three_forms_relative_to_the_matrix():
    write("case/data/deep/a b.txt")
    write("case/m.yaml", "run: x\nfiles: [data/deep/a b.txt, data/, .]")
    assert list(expand(load("case/m.yaml"))[0].recipe.files) == ["a b.txt", "data", "case"]
    recipe = build_recipe(f"""
        run: x
        files: {{in/a: case/m.yaml, b: {{url: "https://example.org/b", sha256: {"AB" * 32}}}}}
        sources: {{c: {{git: "https://example.org/c", ref: 1.10}}}}
    """)
    assert recipe.files["in/a"].path == "case/m.yaml"
    assert recipe.files["b"] == FileRef(url="https://example.org/b", sha256="ab" * 32)
    assert recipe.environment.sources == {"c": FileRef(git="https://example.org/c", ref="1.10")}


def test_a_local_project_changes_its_environment_but_its_build_output_does_not():
    def key():
        return expand_cells("run: x\npip: ./project")[0].environment

    write("project/a.c", "1")
    Path("project/loop").symlink_to(".")
    before = key()
    for leftover in ("__pycache__/a.pyc", ".git/HEAD", "env/pyvenv.cfg", "a.egg-info/PKG-INFO"):
        write(f"project/{leftover}")
    assert key() == before
    write("project/a.c", "2")
    assert key() != before


def test_discovered_versions_take_the_place_keys_and_name_of_their_value():
    matrix = parse_matrix(NIGHTLY)
    assert matrix.axes["tf"].values["nightly"].discovery == Discovery("pip", "tf-nightly", last=2, prereleases=True)
    axis = matrix.axes["tf"].with_versions({"nightly": ["2.dev1", "2.dev2"]})
    cells = expand(with_axis(matrix, axis))
    assert [(cell.id, cell.values.get("std"), *cell.recipe.environment.pip.named) for cell in cells] == [
        ("tf=1.15.5,opt=0", None, "tensorflow==1.15.5"),
        ("tf=1.15.5,opt=2", None, "tensorflow==1.15.5"),
        ("tf=2.dev1,opt=2", "17", "tf-nightly==2.dev1"),
        ("tf=2.dev2,opt=2", "17", "tf-nightly==2.dev2"),
    ]
    assert [cell.recipe.environment.python for cell in cells] == ["3.7", "3.7", "3.12", "3.12"]
    assert [axis.find_target(name).name for name in axis.values] == ["tensorflow", "tf-nightly", "tf-nightly"]


def test_a_version_that_include_adds_to_a_discovered_axis_is_pinned():
    matrix = parse_matrix("run: x\naxes: {n: {discover: {pip: Some_Name}}}\ninclude: {n: 1.0}")
    axis = matrix.axes["n"].with_versions(dict.fromkeys(matrix.axes["n"].values, ["2.0"]))  # noqa: RUF024
    pins = [cell.recipe.environment.pip.named for cell in expand(with_axis(matrix, axis))]
    assert pins == [("Some_Name==2.0",), ("Some_Name==1.0",)]
    assert axis.find_target("1.0") == AxisTarget("pip", "some-name")
