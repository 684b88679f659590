import re

import pytest

from envdoctor.util.regex import compile_pattern, find_first


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("[[:alpha:]]+", "héllo"), ("[^[:alpha:][:space:]]+", "42:"), (r"\[[:a]", "[a"), ("[]:[:digit:]]+", "42:")],
)
def test_the_supervisor_and_the_host_read_a_pattern_alike(pattern, found):
    text = "héllo 42: [a]"
    assert compile_pattern(pattern).search(text)[0] == find_first(pattern, text) == found


def test_an_unknown_class_is_refused():
    with pytest.raises(re.error, match="unknown character class"):
        compile_pattern("[[:lamp:]]")
