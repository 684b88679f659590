import pytest

from envdoctor.errors import EnvdoctorError, Uninstallable
from envdoctor.runner.bisect import bisect
from envdoctor.runner.options import ProgressListener, RunOptions
from tests.support.fake_engine import FakeEngine

VERSIONS = [f"1.{minor}" for minor in range(32)]
MATRIX = f"axes: {{lib: {VERSIONS}, mode: [x, y]}}\nsetup: lib {{{{ lib }}}}\nrun: '{{{{ lib }}}}'\n"
BROKEN_FROM_1_20 = dict.fromkeys(VERSIONS[20:], "crash")


@pytest.fixture
def search(load_text):
    def search(engine, only=("mode=x",)):
        return bisect(load_text(MATRIX), "lib", RunOptions(only=only), ProgressListener(), engine)

    return search


def test_the_change_is_found_with_few_builds(search):
    engine = FakeEngine(BROKEN_FROM_1_20)
    found = search(engine)
    assert (found.before, found.after) == ("1.19", "1.20")
    assert len(engine.builds) <= 2 + 5


def test_a_version_that_cannot_be_installed_is_not_blamed(search):
    found = search(FakeEngine(BROKEN_FROM_1_20, build_errors={"lib 1.20": Uninstallable("no wheel")}))
    assert (found.before, list(found.between), found.after) == ("1.19", ["1.20"], "1.21")


def test_only_the_ends_are_run_if_they_agree(search):
    engine = FakeEngine()
    assert search(engine).after is None
    assert engine.attempts.keys() == {"1.0", "1.31"}


def test_the_other_axes_need_one_value_each(search):
    engine = FakeEngine()
    with pytest.raises(EnvdoctorError, match='--only "mode=y"'):
        search(engine, only=())
    assert engine.calls == []
