import pytest

from envdoctor.errors import Uninstallable
from envdoctor.packages.outages import classify_failure


@pytest.mark.parametrize(
    ("log", "outcome"),
    [
        ("curl: (6) Could not resolve host: example.org", "unavailable"),
        ("curl: (22) The requested URL returned error: 503", "unavailable"),
        ("Download error (60) SSL peer certificate or SSH remote key was not OK", "unavailable"),
        ("W: Failed to fetch http://example.org/InRelease  Temporary failure resolving 'example.org'", "unavailable"),
        ("cc1plus: fatal error: No space left on device", "error"),
        ("x.c:503:1: error: expected ';'\nmake: *** [all] Error 1", "uninstallable"),
        ("curl: (22) The requested URL returned error: 404", "uninstallable"),
    ],
)
def test_outages_and_machine_faults_are_not_refusals(log, outcome):
    assert classify_failure(log, Uninstallable("setup failed")).outcome == outcome
