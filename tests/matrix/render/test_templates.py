import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.matrix.render import jinja
from envdoctor.matrix.render.items import Template
from tests.matrix.reading import build_recipe, expand_cells, list_errors, write


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ a }} {{cell['g++']}} {{ v }}", "it's <b> 7 7x"),
        ("{{ a | quote }}", "'it'\"'\"'s <b>'"),
        ('echo ${#x} ${y%#} {# #} "{%s}" {{ v | upper }}\n', 'echo ${#x} ${y%#} {# #} "{%s}" 7X\n'),
        ("{{ absent | default('d') }} {{ '{{' }}", "d {{"),
        ("${{ v }}", "$7x"),
    ],
)
def test_recipe_strings(template, text):
    typed = {"axes": {"a": "it's <b>", "g++": "7"}, "vars": {"v": "{{ cell['g++'] }}x"}, "run": template}
    assert build_recipe(json.dumps(typed)).run == text


@pytest.mark.parametrize(
    "lookup", ["b", "v", "w", "cell.b", "cell['b']", "cell['v']", "cell[name]", "cell.get('b')", "cell['a'] and b"]
)
def test_each_cell_gets_its_own_value_however_it_is_looked_up(lookup):
    names = {"v": "{{ b }}", "w": "{{ v }}", "name": "b"}
    cells = expand_cells(json.dumps({"axes": {"a": [1, 2], "b": [3, 4]}, "vars": names, "run": f"{{{{ {lookup} }}}}"}))
    assert [cell.recipe.run for cell in cells] == ["3", "4", "3", "4"]


def test_an_item_that_renders_empty_is_left_out():
    recipe = build_recipe("run: x\nvars: {e: ''}\npip: '{{ e }}'\napt: ['{{ e }}', make]\nfiles: '{{ e }}'")
    assert (recipe.environment.apt, recipe.environment.python, recipe.files) == (("make",), None, {})


def test_a_dockerfile_has_statements_and_includes():
    write("tool.j2", "RUN echo {{ range }} ${#x}{# why #}{% raw %} ${#y}{% endraw %}\n")
    cells = expand_cells("""
        run: x
        axes: {range: [1, 2]}
        dockerfile: "{% if true %}{% include 'tool.j2' %}{% endif %}"
    """)
    assert [cell.recipe.environment.dockerfile for cell in cells] == [f"RUN echo {n} ${{#x}} ${{#y}}\n" for n in (1, 2)]


@pytest.mark.parametrize(
    ("name", "words"), [("tol.j2", 'Did you mean "tool.j2"'), ("../tool.j2", "no fragment"), ("tool.j2", "line 2")]
)
def test_a_bad_include(name, words):
    write("tool.j2", "\n{% if %}")
    (error,) = list_errors(f"run: x\ndockerfile: \"{{% include '{name}' %}}\"")
    assert words in error


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(["{{", "}}", "{{ a }}", "{{none}}", "{{ b }}", "{", "}", "a", " ", "\n", "'", "-"])))
def test_plain_templates_render_as_in_jinja(pieces):
    def result(render, *arguments):
        try:
            return render(*arguments, {"a": "{{ 1 }}", "none": "2"})
        except ValueError as error:
            return type(error)

    assert result(Template("".join(pieces)).render) == result(jinja.render, "".join(pieces), None)


def test_a_plain_matrix_loads_no_slow_library():
    write("m.yaml", "axes: {a: {pip: a, values: [1.0]}}\nrun: echo {{ a }}")
    program = "import sys, envdoctor.matrix.load as l, envdoctor.matrix.expand.cells as e; e.expand(l.load('m.yaml'))"
    modules = subprocess.check_output([sys.executable, "-c", f"{program}; print(*sys.modules)"], text=True).split()
    assert "yaml" in modules
    assert not {"jinja2", "packaging.requirements", "regex"} & set(modules)
