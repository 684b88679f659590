import json
import random
from itertools import combinations

import pytest
from hypothesis import given, settings

from tests.matrix.expand.test_cells import grid, matrices
from tests.matrix.reading import expand_cells, list_errors


def pairs_in(cells, axes):
    return {
        pair for cell in cells for pair in combinations([item for item in cell.values.items() if item[0] in axes], 2)
    }


def test_ten_million_cells_come_to_about_fifty():
    cells = expand_cells(grid(10, 5), pairwise=True)
    assert len(pairs_in(cells, cells[0].values)) == 45 * 25
    assert len(cells) <= 50
    assert cells == expand_cells(grid(10, 5), pairwise=True)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(matrices())
def test_a_sample_is_part_of_the_whole_and_has_all_its_pairs(typed):
    text = json.dumps({"run": "x", **typed})
    whole, sample = expand_cells(text), expand_cells(text, pairwise=True)
    assert sample == [cell for cell in whole if cell in sample]
    assert pairs_in(sample, typed["axes"]) == pairs_in(whole, typed["axes"])


def test_a_cell_that_include_selects_is_in_the_sample():
    entries = [{**{f"a{axis}": str(value) for axis in range(6)}, "flag": str(value)} for value in range(5)]
    cells = expand_cells(grid(8, 5, include=entries), pairwise=True)
    assert {cell.values.get("flag") for cell in cells} == {None, "0", "1", "2", "3", "4"}


def test_a_pair_that_only_leads_to_a_dead_end_is_left_out():
    # a0=0 needs a18=0, and a1=0 needs a19=0, but those two cannot meet.
    exclude = [{"a0": "0", "a18": ">0"}, {"a1": "0", "a19": ">0"}, {"a18": "0", "a19": "0"}]
    cells = expand_cells(grid(20, 4, exclude=exclude), pairwise=True)
    pairs = pairs_in(cells, cells[0].values)
    impossible = [(0, 0, 1, 0), (0, 0, 19, 0), (1, 0, 18, 0), (18, 0, 19, 0)]
    impossible += [(first, 0, 18 + first, value) for first in (0, 1) for value in (1, 2, 3)]
    assert not pairs & {((f"a{a}", str(x)), (f"a{b}", str(y))) for a, x, b, y in impossible}
    assert len(pairs) == 190 * 16 - len(impossible)


@pytest.mark.parametrize("entries", [25, 60])
def test_many_exclusions(entries):
    chance = random.Random(entries)
    exclude = [{f"a{axis}": str(chance.randrange(4)) for axis in chance.sample(range(7), 2)} for _ in range(entries)]
    text = grid(7, 4, exclude=exclude)
    whole, sample = expand_cells(text), expand_cells(text, pairwise=True)
    assert {cell.id for cell in sample} < {cell.id for cell in whole}
    assert pairs_in(sample, whole[0].values) == pairs_in(whole, whole[0].values)


def test_long_axes_need_no_more_cells_than_their_own_pairs():
    axes = {"a": list(range(80)), "b": [1, 2, 3], "c": list(range(80))}
    cells = expand_cells(json.dumps({"run": "x", "axes": axes}), pairwise=True)
    assert len(pairs_in(cells, axes)) == 80 * 80 + 2 * 240
    assert len(cells) == 80 * 80


@pytest.mark.parametrize("axes", [2, 3])
def test_too_many_pairs_are_refused_before_sampling(axes):
    assert "at least 1,000,000 cells" in list_errors(grid(axes, 1000), pairwise=True)[0]
