"""What the line of a fix says."""

from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.matrix.model import AxisTarget
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.report.views.findings import build_finding_views
from envdoctor.report.views.wording import describe_fix
from envdoctor.results.model import AxisInfo, Lock, ValueInfo
from tests.analysis.grids import grid, line


def fixes(results, **fields_by_value):
    cells = [replace(cell, **fields_by_value.get(cell.values.get("v"), {})) for cell in results.cells]
    return build_finding_views(analyze(replace(results, cells=cells)))[0].fixes


def test_packages_that_the_error_names_come_first():
    many = [f"a{number}" for number in range(25)]
    old = Lock(pip=dict.fromkeys([*many, "werkzeug"], "1"))
    new = Lock(pip=dict.fromkeys([*many, "werkzeug", "typing-extensions"], "2"))
    summary = "ImportError: no typing_extensions (werkzeug/urls.py)"
    [fix] = fixes(line("x:fail y:pass"), x={"lock": old, "summary": summary}, y={"lock": new})
    assert fix.packages[:3] == ["werkzeug 1 → 2", "typing-extensions 2 added", "a0 1 → 2"]


def conda_cell(version, specs, *packages):
    builds = {name: "py312h0" if name == "numpy" else "h0" for name in packages}
    lock = Lock(conda=dict.fromkeys(packages, version), conda_builds=builds)
    return {"lock": lock, "recipe": Recipe("true", EnvironmentSpec(conda=specs))}


def test_an_interpreters_libraries_are_left_out():
    old, new = (conda_cell(version, ("openjdk >=1",), "giflib", "harfbuzz", "numpy", "openjdk") for version in "12")
    assert fixes(line("x:fail y:pass"), x=old, y=new)[0].packages == ["numpy 1 → 2", "openjdk 1 → 2"]
    old["summary"] = "libharfbuzz.so.0: cannot open shared object file"
    assert fixes(line("x:fail y:pass"), x=old, y=new)[0].packages[0] == "harfbuzz 1 → 2"


def test_the_libraries_of_another_package_stay():
    old, new = (conda_cell(version, ("tesseract",), "leptonica", "python", "tesseract") for version in "12")
    assert "leptonica 1 → 2" in fixes(line("x:fail y:pass"), x=old, y=new)[0].packages


def test_the_smaller_change_comes_first():
    results = line("min:pass 2.2:pass 2.3:uninstallable 2.4:fail")
    pins = dict.fromkeys("abcdef", "9")
    locks = {"2.4": pins, "2.2": pins | {"a": "8"}, "min": dict.fromkeys(pins, "1")}
    found = fixes(results, **{value: {"lock": Lock(pip=pip)} for value, pip in locks.items()})
    assert [fix.text for fix in found] == ["Change v to 2.2", "Change v to min"]


def test_a_variable_is_unset():
    info = {"zone": AxisInfo(values={"none": ValueInfo(AxisTarget("env", "TZ"))})}
    results = grid({"zone": "UTC none"}, lambda zone: zone == "UTC", axis_info=info)
    assert [fix.text for fix in fixes(results)] == ["Unset TZ"]
    results = grid({"zone": "UTC none", "n": "1 2"}, lambda *values: values != ("none", "2"), axis_info=info)
    cell = analyze(results).cells[0]
    assert describe_fix(cell.fixes[0].change, results) == "Change n to 2, and unset TZ"
