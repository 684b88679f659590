import pytest

from envdoctor.matrix.errors import MatrixError
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.scalars import normalize_setting
from envdoctor.util.versions import sort_values
from tests.matrix.reading import parse_matrix


def read(text):
    return parse_matrix(f"run: x\n{text}")


def recipes(text):
    return [cell.recipe for cell in expand(read(text))]


@pytest.mark.parametrize(
    ("name", "text", "normal"),
    [
        ("user", "root", "0"),
        ("cpus", "02", "2"),
        ("shm", "65536k", "64M"),
        ("shm", "1.5 GiB", "1536M"),
        ("stack", "unlimited", "unlimited"),
        ("umask", "0077", "077"),
        ("umask", "2", "002"),
        ("locale", "de_DE.utf8@euro", "de_DE.UTF-8@euro"),
        ("timezone", "Etc/GMT+5", "Etc/GMT+5"),
    ],
)
def test_a_setting_has_one_spelling(name, text, normal):
    assert recipes(f"machine: {{{name}: {text}}}")[0].machine == {name: normal}
    assert normalize_setting(name, normal) == normal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("machine: {stack: 8192}", "2:18: expected a size of 4K or more with its unit"),
        ("machine: {umask: 089}", "octal"),
        ("machine: {user: alice}", "numeric user id"),
        ("machine: {cpus: 0.5}", "whole number"),
        ("machine: {timezone: ../../etc/passwd}", "time zone"),
        ("machine: {locale: 'de_DE; id'}", "locale"),
        ("machine: {cpu: 1}", 'Did you mean "cpus"'),
        ("axes: {a: {machine: shmem, values: [1M]}}", 'Did you mean "shm"'),
        ("axes: {a: {machine: shm, values: [1M, big]}}", 'got "big"'),
        ("axes: {a: {machine: cpus, values: [1]}, b: {machine: cpus, values: [2]}}", '"machine.cpus" different'),
    ],
)
def test_a_bad_setting_is_named(text, message):
    with pytest.raises(MatrixError, match=message):
        recipes(text)


def test_an_axis_replaces_or_removes_a_shared_setting():
    found = recipes("machine: {shm: 1G, cpus: 1}\naxes: {a: {machine: shm, values: [64m, none]}}")
    assert [recipe.machine for recipe in found] == [{"shm": "64M", "cpus": "1"}, {"cpus": "1"}]


def test_sizes_are_ordered_by_bytes():
    matrix = read("axes: {a: {machine: stack, values: [unlimited, 1G, none, 8M, 512K]}}\nexclude: {a: '<1M'}")
    axis = matrix.axes["a"]
    assert sort_values(axis.values, axis.order) == ["512K", "8M", "1G", "unlimited"]
    assert [cell.id for cell in expand(matrix)] == ["a=unlimited", "a=1G", "a=none", "a=8M"]


def test_none_unsets_a_variable_even_if_it_is_shared():
    found = recipes("env: {LANG: C, A: b}\naxes: {a: {env: LANG, values: [POSIX, none]}}")
    assert [(recipe.env, recipe.unset_env) for recipe in found] == [
        ({"LANG": "POSIX", "A": "b"}, ()),
        ({"A": "b"}, ("LANG",)),
    ]


@pytest.mark.parametrize("values", [("none", "1"), ("1", "none")])
def test_none_gives_way_to_another_axis(values):
    [recipe] = recipes(f"axes: {{a: {{env: X, values: {values[0]}}}, b: {{env: X, values: {values[1]}}}}}")
    assert (recipe.env, recipe.unset_env) == ({"X": "1"}, ())
