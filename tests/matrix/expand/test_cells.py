import itertools
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.selectors import parse_only
from tests.matrix.reading import expand_cells, expand_ids, list_errors, parse_matrix


def grid(axes, values, **more):
    names = {f"a{axis}": [str(value) for value in range(values)] for axis in range(axes)}
    return json.dumps({"run": "x", "axes": names, **more})


def test_the_last_axis_varies_fastest():
    assert expand_ids("run: x\naxes: {b: [2, 1], a: [x, y]}") == ["b=2,a=x", "b=2,a=y", "b=1,a=x", "b=1,a=y"]


def test_ids_escape_their_separators():
    assert expand_ids("run: x\naxes: {a: ['x=1,y=5%', 'é /', '']}") == ["a=x%3D1%2Cy%3D5%25", "a=é /", "a="]


def test_the_include_example_of_github_actions():
    cells = expand_cells("""
        run: x
        axes:
          fruit: [apple, pear]
          animal: [cat, dog]
        include:
          - color: green
          - {color: pink, animal: cat}
          - {fruit: apple, shape: circle}
          - fruit: banana
          - {fruit: banana, animal: cat}
    """)
    assert {cell.id: cell.values for cell in cells} == {
        "fruit=apple,animal=cat": {"fruit": "apple", "animal": "cat", "color": "pink", "shape": "circle"},
        "fruit=apple,animal=dog": {"fruit": "apple", "animal": "dog", "color": "green", "shape": "circle"},
        "fruit=pear,animal=cat": {"fruit": "pear", "animal": "cat", "color": "pink"},
        "fruit=pear,animal=dog": {"fruit": "pear", "animal": "dog", "color": "green"},
        "fruit=banana": {"fruit": "banana"},
        "fruit=banana,animal=cat": {"fruit": "banana", "animal": "cat"},
    }


def test_the_exclude_example_of_github_actions():
    assert expand_ids("""
        run: x
        axes:
          os: [mac, win]
          version: [12, 14, 16]
          environment: [staging, production]
        exclude:
          - {os: mac, version: 12, environment: production}
          - {os: win, version: 16}
    """) == [
        f"os={os},version={version},environment={environment}"
        for os, version in [("mac", 12), ("mac", 14), ("mac", 16), ("win", 12), ("win", 14)]
        for environment in (["staging"] if (os, version) == ("mac", 12) else ["staging", "production"])
    ]


def test_include_alone_makes_the_cells():
    text = "run: x\ninclude: [{site: production, centre: a}, {site: staging, centre: b}]"
    assert expand_ids(text) == ["site=production,centre=a", "site=staging,centre=b"]


def test_include_brings_back_an_excluded_cell_with_its_keys_in_the_id():
    assert expand_ids("run: x\naxes: {a: [1, 2]}\nexclude: {a: 1}\ninclude: {b: x, a: 1}") == ["a=2", "a=1,b=x"]


def test_only_never_turns_an_entry_into_a_cell():
    matrix = parse_matrix("run: x\naxes: {a: [1, 2], b: [1, 2]}\ninclude: {a: 1, c: x}")
    assert [cell.id for cell in expand(matrix, only=parse_only(matrix, ["a=2"]))] == ["a=2,b=1", "a=2,b=2"]
    assert [cell.id for cell in expand(matrix, only=parse_only(matrix, ["c=x", "b=2"]))] == ["a=1,b=2"]


def naive_cells(axes, exclude, include):
    rows = [dict(zip(axes, mix, strict=True)) for mix in itertools.product(*axes.values())]
    rows = [row for row in rows if not any(all(row[a] in terms for a, terms in entry.items()) for entry in exclude)]
    alone = []
    for entry in include:
        selected = [row for row in rows if all(row[name] == value for name, value in entry.items() if name in axes)]
        for row in selected:
            row.update(entry)
        if not selected and entry not in alone:
            alone.append(entry)
    return rows + alone


@st.composite
def matrices(draw):
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=5))
    axes = {name: list("123"[:size]) for name, size in zip("abcde", sizes, strict=False)}
    terms = {name: st.lists(st.sampled_from(values), min_size=1, max_size=2) for name, values in axes.items()}
    exclude = draw(st.lists(st.fixed_dictionaries({}, optional=terms).filter(bool), max_size=6))
    entries = st.dictionaries(st.sampled_from([*axes, "x", "y"]), st.sampled_from("1234"), min_size=1, max_size=4)
    include = [dict(sorted(entry.items())) for entry in draw(st.lists(entries, max_size=4))]
    return {"axes": axes, "exclude": exclude, "include": include}


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(matrices())
def test_cells_are_those_of_the_plain_algorithm(typed):
    cells = expand_cells(json.dumps({"run": "x", **typed}))
    assert [cell.values for cell in cells] == naive_cells(**typed)
    assert len({cell.id for cell in cells}) == len(cells)


def test_too_many_cells_are_refused_with_the_figure():
    assert "makes 9,765,625 cells, and the limit is 100,000" in list_errors(grid(10, 5))[0]
    assert "makes 7,812,500 cells" in list_errors(grid(10, 5, exclude={"a9": "0"}))[0]
    assert "makes over 10^602 cells" in list_errors(grid(2000, 2))[0]


def test_a_count_that_is_hard_to_finish_is_refused_with_a_lower_bound():
    mirrored = [{f"a{axis}": "0", f"a{axis + 30}": "0"} for axis in range(30)]
    assert "makes at least" in list_errors(grid(60, 3, exclude=mirrored))[0]


def test_a_huge_product_that_exclusions_make_small():
    on_the_diagonal = [
        {f"a{axis}": str(value), "a19": [str(other) for other in range(5) if other != value]}
        for axis in range(19)
        for value in range(5)
    ]
    cells = expand_cells(grid(20, 5, exclude=on_the_diagonal))
    assert [set(cell.values.values()) for cell in cells] == [{"0"}, {"1"}, {"2"}, {"3"}, {"4"}]
    assert expand_cells(grid(20, 5, exclude={"a19": ">=0"})) == []


def test_exclusions_that_are_too_complex_are_refused():
    pigeons = [{f"a{a}": str(v), f"a{b}": str(v)} for a, b in itertools.combinations(range(11), 2) for v in range(10)]
    assert "too complex" in list_errors(grid(11, 10, exclude=pigeons))[0]
