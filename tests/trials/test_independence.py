"""A trial never depends on the trials before it. uv really installs here, from an index on loopback."""

import random
from contextlib import closing

import pytest

from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Resolvers
from envdoctor.errors import Uninstallable
from envdoctor.matrix.recipe import Recipe
from envdoctor.settings import Settings
from envdoctor.supervisor.protocol import Step
from envdoctor.trials.environments import InstallPlan, WorkspacePool
from tests.support.index import wheel

# The files that each version has besides its own. Some are shared only by one version, or only through a third package.
FILES = {
    "a": {"1": ["cv2/__init__.py"], "2": ["cv2/__init__.py", "cv2/new.py"]},
    "b": {"1": ["cv2/__init__.py", "shared.py"], "2": ["shared.py"]},
    "c": {"1": [], "2": ["shared.py", "space/c.py"]},
    "d": {"1": ["space/d.py"], "2": []},
}
SHOW = Step(
    script='cd "$VIRTUAL_ENV"/lib/*/site-packages; grep -r "^owner" --include "*.py" . || :; ls -d */', timeout=60
)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
def test_each_state_has_the_same_files_after_any_history(index, monkeypatch, seed):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    for name, versions in FILES.items():
        for version, paths in versions.items():
            index.add(name, *wheel(name, version, more_files=dict.fromkeys(paths, f"owner = '{name}{version}'\n")))
    chance = random.Random(seed)
    resolvers = Resolvers.create(Settings.from_environment())
    with open_engine("local", resolvers) as engine, closing(WorkspacePool(engine, {}, 1, lambda _: None)) as pool:
        for _ in range(20):
            versions = {name: version for name in FILES if (version := chance.choice(["", "1", "2"]))}
            pins = {name: f"{name}=={version}" for name, version in versions.items()}
            if chance.random() < 0.2:
                with pytest.raises(Uninstallable):
                    pool.attempt(InstallPlan("3.12", (), pins | {"b": "b==9"}), Recipe(""), [SHOW])
            lines = pool.attempt(InstallPlan("3.12", (), pins), Recipe(""), [SHOW]).steps[0].output.splitlines()
            # The last package in the alphabet gets a shared file.
            owners = {path: f"{name}{version}" for name, version in versions.items() for path in FILES[name][version]}
            expected = {f"./{path}:owner = '{owner}'" for path, owner in owners.items()}
            expected |= {f"{path.partition('/')[0]}/" for path in owners if "/" in path}
            expected |= {f"{name}-{version}.dist-info/" for name, version in versions.items()}
            assert set(lines) - {"__pycache__/"} - {line for line in lines if "cannot access" in line} == expected
