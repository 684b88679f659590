from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import Recipe
from envdoctor.runner.plan import select_shard


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(1, 8))
def test_shards_are_disjoint_complete_and_balanced(environments, count):
    cells = [Cell(f"n={n}", {}, Recipe("true"), str(environment)) for n, environment in enumerate(environments)]
    shards = [select_shard(cells, index, count) for index in range(1, count + 1)]
    assert sorted(cell.id for shard in shards for cell in shard) == sorted(cell.id for cell in cells)
    assert sum(len({cell.environment for cell in shard}) for shard in shards) == len(set(environments))
    assert max(map(len, shards)) - min(map(len, shards)) <= max(Counter(environments).values())


def test_a_nightly_that_appears_between_two_shards(console, upstream):
    def shard(number, out, *options, **env):
        console.run(upstream.matrix(last=2), out, "--shard", f"{number}/2", *options, **env)
        return out

    def versions():
        return sorted({cell.values["lib"][-1] for cell in console.cells().values()})

    upstream.build(1)
    upstream.build(2)
    first = shard(1, "first", **upstream.env)
    (console.folder / "plan.json").write_text(console("matrix", "expand", "m.yaml", "--json", **upstream.env).out)
    upstream.build(3)
    same_cache = shard(2, "same-cache", **upstream.env)
    elsewhere = upstream.later()
    for second in (same_cache, shard(2, "planned", "--discovered", "plan.json", **elsewhere)):
        assert console.merge(first, second).code == 0
        assert versions() == ["1", "2"]

    # The shard with the older list is the later one, as after an outage.
    newer = shard(2, "unplanned", **elsewhere)
    done = console.merge(newer, shard(1, "older", "--discovered", "plan.json", **elsewhere))
    assert done.code == 3 and "The shards had different cells" in done.err
    assert versions() == ["2", "3"] and console.changes() == []
    assert console.results().pending == ["lib=2.0.dev2,mode=safe", "lib=2.0.dev2,mode=fast"]


def test_a_regression_shows_across_nights_that_measured_nothing(console, upstream):
    upstream.build(1)
    console.run(upstream.matrix(), **upstream.env)
    for number in (2, 3):
        upstream.build(number, broken=True)
        console.run(upstream.matrix(), "empty", "--shard", "2/2", **upstream.later())
        assert console.merge("empty").code == 3
        assert console.changes() == []
    console.run(upstream.matrix(), **upstream.env)
    [change] = console.results().changes
    assert (change.kind, change.before_cell) == ("regressed", "lib=2.0.dev1,mode=fast")


def test_a_plan_that_does_not_fit_is_refused(console, upstream):
    plan = console.folder / "plan.json"
    for text, complaint in [
        ("", "is not the output of `matrix expand --json`"),
        ('{"name": "other", "discovered": {}}', 'no expansion of "m"'),
        ('{"name": "m", "discovered": {}}', 'no versions for "lib"'),
    ]:
        plan.write_text(text, encoding="utf-16")
        done = console.run(upstream.matrix(), "site", "--discovered", plan, **upstream.env)
        assert done.code == 2 and complaint in done.err
    assert upstream.indexes[0].requests == []
