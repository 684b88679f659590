from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from envdoctor.report.views.layout import build_layout
from tests.report.samples import CRASH, cell, four_axes, matrix


def test_the_axes_that_explain_the_failure_are_rows_and_columns():
    layout = build_layout(four_axes())
    assert (layout.row_axis, layout.column_axis) == ("numpy", "blas")
    assert [list(panel.values.values()) for panel in layout.panels[:3]] == [["3.10", "1"], ["3.10", "8"], ["3.11", "1"]]


def test_a_sample_of_a_huge_product_is_a_list():
    axes = {f"axis{number}": list("abcde") for number in range(10)}
    sampled = [cell({axis: "abcde"[(row // (at + 1)) % 5] for at, axis in enumerate(axes)}) for row in range(50)]
    layout = build_layout(structs.replace(matrix({}), axes=axes, cells=sampled))
    assert (layout.panels, len(layout.listed)) == ([], 50)


def test_a_sample_with_one_cell_in_each_small_table_is_a_list():
    axes = {f"axis{number}": ["0", "1"] for number in range(8)}
    sampled = [cell(dict(zip(axes, f"{row:08b}", strict=True))) for row in range(10)]
    layout = build_layout(structs.replace(matrix({}), axes=axes, cells=sampled, sampled=True))
    assert (layout.panels, len(layout.listed)) == ([], 10)


def test_a_cell_made_by_include_never_takes_the_place_of_an_excluded_one():
    included = cell({"a": "1", "b": "1", "flag": "on"}, **CRASH)
    axes = {"a": ["1", "2"], "b": ["1", "2"]}
    results = matrix(axes, lambda a, b: None if a == b == "1" else {}, excluded=[{"a": ["1"]}], extra=[included])
    layout = build_layout(results)
    assert layout.panels[0].rows[0][1][0].mark.word == "excluded"
    assert [slot.cell.id for _, slot in layout.listed] == ["a=1,b=1,flag=on"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 4), max_size=4), st.randoms(use_true_random=False), st.floats(0, 1))
def test_every_cell_appears_once_under_its_own_values(sizes, chance, density):
    axes = {f"axis{at}": [str(value) for value in range(size)] for at, size in enumerate(sizes)}
    results = matrix(axes, lambda **_: {} if chance.random() <= density else None, extra=[cell({"other": "x"})])
    layout = build_layout(results)
    found = [(layout.fixed | values if "other" not in values else values, slot) for values, slot in layout.listed]
    for panel in layout.panels:
        for row, slots in panel.rows:
            for column, slot in zip(axes[layout.column_axis], slots, strict=True):
                found.append((layout.fixed | panel.values | {layout.row_axis: row, layout.column_axis: column}, slot))
    assert sorted(slot.cell.id for _, slot in found if slot.cell) == sorted(each.id for each in results.cells)
    assert all(slot.cell.values == values for values, slot in found if slot.cell)
