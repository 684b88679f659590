"""A repro that fails now and then, through the installed command."""

import json

import pytest

# Each cell counts its attempts. From lib 1.2 on, every other attempt fails; opt=a starts with a lucky pass.
MATRIX = """\
axes: {lib: ['1.1', '1.2'], opt: [a, bb]}
run: |
  count=FOLDER/{{ lib }}-{{ opt }}; opt={{ opt }}
  echo >> $count
  [[ {{ lib }} < 1.2 ]] || (( ($(wc -l < $count) + ${#opt}) % 2 == 0 ))
"""


def test_a_lucky_pass_is_not_taken_for_a_fix(user, tmp_path):
    [finding] = user.run(MATRIX.replace("FOLDER", str(tmp_path))).json["findings"]
    assert finding["text"] == "Sometimes fails when lib is 1.2"

    (tmp_path / "1.2-a").unlink()
    done = user("matrix", "bisect", "m.yaml", "--axis", "lib", "--only", "opt=a", "--engine", "local", "--json")
    assert (done.code, done.json["before"], done.json["after"]) == (0, "1.1", "1.2")

    (tmp_path / "1.2-a").unlink()
    results = user.results()
    results["cells"][2]["recipe"]["gpu"] = 1
    user.write("newer.json", json.dumps(results))
    replayed = user("matrix", "replay", "newer.json", "lib=1.2,opt=a", "--engine", "local", "--json").json
    assert replayed["cell"]["outcome"] == "fail"
    assert replayed["not_restored"] == ["recipe key gpu: written by a newer envdoctor, and unknown to this one"]


@pytest.mark.slow
def test_bisect_says_when_it_cannot_tell(user, tmp_path):
    user.write("m.yaml", f"axes: {{n: [1, 2]}}\nrun: '[ {{{{ n }}}} = 1 ] || ! mkdir {tmp_path}/once'")
    command = ["matrix", "bisect", "m.yaml", "--axis", "n", "--engine", "local"]
    done = user(*command)
    assert (done.code, done.out.splitlines()[0]) == (3, "The repro is too flaky to tell where along n it changes.")
    done = user(*command)
    assert (done.code, done.out.splitlines()[0].endswith("in 32 runs.")) == (1, True)
