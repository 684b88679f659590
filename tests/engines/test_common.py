from envdoctor.engines.common import BuildContext
from envdoctor.matrix.recipe import Recipe


def test_a_line_of_output_without_words_is_no_progress():
    shown = []
    context = BuildContext(Recipe("true"), shown.append)
    for line in ("Resolved 3 packages", "}", "  ],", "──────"):
        context.show_output(line)
    assert shown == ["  Resolved 3 packages"]
