"""Low resolutions, against an index on loopback."""

import pytest

from tests.support.index import wheel

# A build backend with no dependencies, which hands over a wheel that is already there.
BACKEND = """
    import glob, shutil
    def build_wheel(folder, *args, **kwargs):
        return shutil.copy(glob.glob("*.whl")[0], folder).rpartition("/")[2]
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def project(user, index):
    def write(*requires):
        user.write("lib/backend.py", BACKEND)
        user.write("lib/pyproject.toml", PYPROJECT)
        name, content = wheel("lib", "1.0", requires=requires)
        (user.folder / "lib" / name).write_bytes(content)

    user.env = {"PIP_INDEX_URL": index.url, "UV_HTTP_RETRIES": "0"}
    return write


def test_the_false_floor_of_a_project_is_named(user, index, pkg, project):
    for version in ("1.0", "1.1", "1.2", "1.3"):
        index.publish(pkg, version, requires=["bulb"])
    for name in ("bulb", "shade", "tool"):
        index.publish(name, "1.0")
        index.publish(name, "2.0")
    project(f"{pkg}>=1.0", "shade>=1")
    done = user.run(f"""
        python: 3.11
        pip: [./lib, tool]
        run: python -c 'import {pkg}; assert {pkg}.version >= "1.2"'
        axes: {{resolution: [lowest-direct, highest]}}
    """)
    assert done.outcomes == {"resolution=lowest-direct": "fail", "resolution=highest": "pass"}
    lowest = done.cells["resolution=lowest-direct"]
    assert lowest["lock"]["pip"] == {"lib": "1.0", pkg: "1.0", "shade": "1.0", "bulb": "2.0", "tool": "2.0"}
    assert lowest["floors"] == [{"name": pkg, "works": "1.2", "fails": "1.1", "declared": f"{pkg}>=1.0"}]
    [finding] = done.json["findings"]
    assert finding["fix"] == f"Require {pkg}>=1.2."
    assert "1.2 is the lowest found to work" in (user.folder / "reports/m/index.html").read_text()


def test_a_python_that_the_project_rules_out_is_expected_in_its_first_matrix(user):
    user.write("pyproject.toml", f'{PYPROJECT}[project]\nname = "lib"\nversion = "1"\nrequires-python = ">=3.12"')
    user.write("test_a.py", "")
    assert user("matrix", "init", ".").code == 0
    matrix = user.folder / "matrix.yaml"
    matrix.write_text(matrix.read_text().replace("python: [3.12]", "python: [3.11]"))
    done = user("matrix", "run", "--engine", "local", "--json")
    assert {(cell["outcome"], cell["expected"]) for cell in done.cells.values()} == {("uninstallable", True)}
    assert done.code == 3, "nothing ran"


@pytest.mark.slow
def test_lowest_reaches_the_dependencies_of_dependencies(user, index, pkg):
    index.publish(pkg, "0.1")  # `latest` is still the newest
    index.publish(pkg, "1.0", requires=["bulb>=1"])
    index.publish("bulb", "1.0")
    index.publish("bulb", "2.0")
    matrix = f"""
        python: 3.11
        axes: {{lamp: {{pip: {pkg}, values: [latest]}}}}
        resolution: lowest
        run: python -c 'import bulb; assert bulb.version == "2.0"'
    """
    assert user.run(matrix, PIP_INDEX_URL=index.url).cell["floors"] == [
        {"name": "bulb", "works": "2.0", "fails": "1.0"}
    ]
