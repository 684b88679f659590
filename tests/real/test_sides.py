import pytest

from envdoctor.doctor.model import Question
from envdoctor.doctor.sides.read import read_sides
from envdoctor.settings import Settings

pytestmark = pytest.mark.slow


def test_a_date_takes_conda_packages_back(tmp_path):
    (tmp_path / "env.yml").write_text("dependencies:\n- python=3.11\n- flask=3.0.3\n- werkzeug=3.0.3\n")
    good, _ = read_sides(Question("2023-03-01", str(tmp_path / "env.yml"), ""), Settings.from_environment())
    assert (good.conda["flask"][:3], good.conda["werkzeug"][:3], good.python[:4]) == ("2.2", "2.2", "3.11")
