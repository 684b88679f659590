from xml.etree import ElementTree

from envdoctor.outcome import Outcome
from envdoctor.report.site.write import write_site
from envdoctor.report.views.history import read_history
from envdoctor.results.document import find_run_files, read_results
from envdoctor.results.model import InconclusiveRun, Lock
from tests.report.samples import CRASH, IMPORT_ERROR, days_ago, matrix, night, packages

ATOM = {"": "http://www.w3.org/2005/Atom"}


def entries(site, field="title"):
    found = ElementTree.parse(site / "feed.xml").findall(f"entry/{field}", ATOM)
    return [element.get("href") or " ".join("".join(element.itertext()).split()) for element in found]


def history(folder):
    return read_history(folder, read_results(folder))


def day(ago, **fields):
    return matrix({"a": ["1"]}, lambda a: fields, at=days_ago(ago))


def test_the_feed_has_the_regression_and_the_fix_and_nothing_else(publish, site):
    publish(*map(night, range(1, 7)), site_url="https://example.org/reports")
    assert entries(site) == [
        "nightly: 2 configurations with widget 1.0.dev5 fixed",
        "nightly: 2 configurations with widget 1.0.dev3 regressed",
    ]
    regression = entries(site, "content")[1]
    assert "Last good: widget 1.0.dev2 First bad: widget 1.0.dev3" in regression
    assert "Packages: widget 1.0.dev2 → 1.0.dev3" in regression
    assert entries(site, "link")[0].startswith("https://example.org/reports/nightly/index.html#run-")


def test_feed_ids_stay_the_same_after_later_runs_pruning_and_a_move(publish, site):
    folder = publish(*map(night, range(1, 4)))
    (regression,) = entries(site, "id")
    for path in find_run_files(folder)[:2]:
        path.unlink()
    publish(night(4), night(5), site_url="https://example.org/")
    fix, same = entries(site, "id")
    assert same == regression != fix


def test_two_causes_in_one_night_are_two_entries(publish, site):
    axes = {"a": ["1", "2", "3"]}
    publish(matrix(axes, at=days_ago(1)), matrix(axes, lambda a: IMPORT_ERROR if a == "3" else CRASH))
    assert entries(site) == ["sample: 2 configurations regressed", "sample: a 3 regressed"]


def test_a_floating_package_names_the_builds(publish):
    before, after = ({"lock": Lock(pip={"werkzeug": version})} for version in ("2.3.7", "3.0.0"))
    (event,) = history(publish(day(1, **before), day(0, **after, **CRASH))).events
    assert event.builds == [("Last good", "werkzeug 2.3.7"), ("First bad", "werkzeug 3.0.0")]


def test_of_two_new_nightlies_the_older_is_the_first_bad(publish):
    (event,) = history(publish(night(2), night(4))).events
    assert event.builds == [("Last good", "widget 1.0.dev2"), ("First bad", "widget 1.0.dev3")]


def test_a_carried_result_and_an_outage_are_not_runs_of_the_cell(publish, site):
    lapse = InconclusiveRun(Outcome.UNAVAILABLE, "503", days_ago(2))
    runs = [day(6, outcome="unavailable"), day(5), day(4), day(3, at=days_ago(4)), day(2, at=days_ago(4), lapse=lapse)]
    spans = history(publish(*runs, day(1, **CRASH))).spans["a=1"]
    assert [(span.outcome, span.runs, span.last) for span in spans] == [
        ("pass", 2, days_ago(4)),
        ("crash", 1, days_ago(1)),
    ]
    assert entries(site) == ["sample: a 1 regressed"]


def test_the_newest_good_nightly_is_remembered_after_it_leaves_the_grid(publish):
    assert [build.value for _, build in history(publish(*map(night, range(1, 5)))).good_builds] == ["1.0.dev2"]
    assert [build.value for _, build in history(publish(night(5))).good_builds] == ["1.0.dev5"]


def test_a_nightly_with_a_missing_cell_or_a_later_failure_is_not_good(publish):
    axes = {"widget": ["9", "10", "11"], "python": ["3.11", "3.12"]}

    def good_build(ago, exceptions, **fields):
        info = packages({"widget": axes["widget"]}, group="nightly")
        results = matrix(
            axes, lambda **v: exceptions.get(tuple(v.values()), {}), at=days_ago(ago), axis_info=info, **fields
        )
        [(_, build)] = history(publish(results)).good_builds
        return build and build.value

    assert good_build(4, {("11", "3.12"): None}) == "10"
    assert good_build(3, {("11", "3.12"): {"outcome": "unavailable"}}) == "10"
    assert good_build(2, {("11", "3.12"): None}, excluded=[{"widget": ["11"], "python": ["3.12"]}]) == "11"
    assert good_build(1, {(widget, "3.11"): CRASH for widget in axes["widget"]}) is None


def test_a_damaged_or_newer_run_is_skipped_by_name(publish, site, caplog):
    first, second, *_ = find_run_files(publish(*map(night, range(1, 5))))
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(second.read_bytes().replace(b'"format":1', b'"format":2'))
    write_site(site)
    assert [first.name in caplog.messages[0], "format 2" in caplog.messages[1]] == [True, True]
    assert len(entries(site)) == 1
