"""Seeded simulations of small matrices and of nightlies whose repro fails by chance."""

import pytest

from tests.runner.test_confirm import GRID, by_chance, conditions

GRIDS = {
    2: "axes: {lib: ['1.0', '1.2']}\nrun: '{{ lib }}'\n",
    4: "axes: {lib: ['1.0', '1.2'], opt: [O0, O1]}\nrun: '{{ lib }} {{ opt }}'\n",
    12: GRID,
}
# The usual tier runs the first seeds only.
SEEDS = [range(10), pytest.param(range(100), marks=pytest.mark.slow)]

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("no_site")]


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("rate", [0.3, pytest.param(0.5, marks=pytest.mark.slow), 0.7])
@pytest.mark.parametrize("size", GRIDS)
def test_chance_gets_a_condition_at_most_twice_in_a_hundred(run, tmp_path, size, rate, seeds):
    found = [run(GRIDS[size], by_chance(seed, rate, rate), out=tmp_path / str(seed)) for seed in seeds]
    assert sum(bool(conditions(each) or any(cell.fixes for cell in each.cells)) for each in found) <= len(seeds) // 50


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_cause_at_half_the_time_is_found(run, tmp_path, seeds):
    found = [conditions(run(GRID, by_chance(seed, new=0.5), out=tmp_path / str(seed))) for seed in seeds]
    assert found.count([{"lib": ["1.2", "1.3"]}]) >= len(seeds) * 0.9
    assert sum(each not in ([], [{"lib": ["1.2", "1.3"]}]) for each in found) <= len(seeds) // 50
