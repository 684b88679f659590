import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.util.text import one_line, strip_control_codes


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1;31merror\x1b[0m", "error"),
        ("\x1b]0;title\x07a\x1b]8;;https://example.org\x1b\\b", "ab"),
        ("\x9b2Ja\x1bcb\x1b(Bc", "abc"),
        ("a\x1b]never ends\nb", "a\nb"),
        ("a\r\nb\rc\td\x00\x08", "a\nb\nc\td"),
        ("pass\u202eliaf", "passliaf"),
        ("naïve ✓ 漢字", "naïve ✓ 漢字"),
    ],
)
def test_escapes_go_and_text_stays(text, shown):
    assert strip_control_codes(text) == shown


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("\x1b\x9b\x07[]\\m0;a \r\n\ud800"))
def test_a_line_holds_only_printable_characters(text):
    assert one_line(text).isprintable()
