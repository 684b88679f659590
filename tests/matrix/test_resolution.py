import pytest

from envdoctor.matrix.model import Discovery
from envdoctor.packages.discovery import select_versions
from tests.matrix.reading import expand_cells, list_errors


def test_highest_is_the_default_environment():
    [plain] = expand_cells("run: x\npip: a")
    highest, lowest = expand_cells("run: x\npip: a\naxes: {resolution: [highest, lowest]}")
    assert plain.environment == highest.environment != lowest.environment


def test_other_values_are_only_variables(caplog):
    cells = expand_cells("run: x {{ resolution }}\naxes: {resolution: [300, lowset]}")
    assert [cell.recipe.run for cell in cells] == ["x 300", "x lowset"]
    assert [record.args[0] for record in caplog.records] == ["lowset"]


@pytest.mark.parametrize(
    "text",
    [
        *(f"axes: {{{name}: [720p, 1080p]}}" for name in ("resolution", "commit", "machine", "measure", "junit")),
        "axes: {resolution: [low, high]}",
        "axes: {resolution: [lowest, medium, highest]}",
        "axes: {a: [1, 2]}\ninclude: [{a: 1, resolution: lowest}, {a: 2, resolution: medium}]",
    ],
)
def test_an_axis_about_something_else_changes_no_recipe(text, caplog):
    [plain] = expand_cells("run: x\npip: a")
    assert all(cell.recipe == plain.recipe for cell in expand_cells(f"run: x\npip: a\n{text}"))
    assert bool(caplog.records) == ("[lowest" in text)


def test_the_key_takes_no_other_value():
    assert 'Did you mean "lowest"?' in list_errors("run: x\nresolution: lowset")[0]


@pytest.mark.parametrize(
    ("options", "versions"),
    [
        ({}, ["2.0.3", "2.1.1"]),
        ({"floor": True}, ["2.0.1", "2.0.3", "2.1.1"]),
        ({"floor": True, "yanked": True, "last": 1}, ["2.0.0", "2.1.1"]),
    ],
)
def test_each_minor_keeps_the_floor_only_if_asked(options, versions):
    yanked = {"1.0": False, "2.0.0": True, "2.0.1": False, "2.0.3": False, "2.1.0": False, "2.1.1": False}
    assert select_versions(yanked, Discovery("pip", "a", range=">=2.0.0", each="minor", **options)) == versions
