"""A matrix's page in a real browser: its grid and its cells."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from envdoctor.results.model import Lock
from tests.report.samples import (
    CRASH,
    MARKUP,
    all_passing,
    days_ago,
    every_state,
    four_axes,
    full_of_markup,
    log_name,
    matrix,
    night,
    tesseract,
)
from tests.support.browser import reload

# Each slot of the grid, keyed by what its caption and headings say that it is.
READ_GRID = """() => Object.fromEntries([...document.querySelectorAll("#panels td .chip")].map((chip) => {
    const [slot, { rows, caption }] = [chip.parentNode, chip.closest("table")];
    const labels = [
        ...(caption?.textContent.split(", ") ?? []),
        `${rows[1].cells[0].textContent} ${slot.parentNode.cells[0].textContent}`,
        `${rows[0].cells[1].textContent} ${rows[1].cells[slot.cellIndex].textContent}`,
    ];
    return [labels.sort().join(), chip.textContent];
}))"""


def first_column(page):
    return page.locator("#panels table").first.locator("tbody th").all_inner_texts()


def test_the_verdict_the_fix_and_the_check_are_on_the_first_screen(publish, visit):
    page = visit(publish(tesseract(at=days_ago(0.25))), viewport={"width": 1280, "height": 720})
    for text in ("9 of 15 configurations are broken", "6 hours ago", "Change model to tessdata_best", "Or paste"):
        expect(page.get_by_text(text).first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("results", [every_state, four_axes])
def test_swapping_moves_every_slot_with_its_labels_and_lives_in_the_url(publish, visit, results):
    page = visit(publish(results()))
    grid, rows = page.evaluate(READ_GRID), first_column(page)
    page.get_by_role("button", name="Swap axes").click()
    reload(page)
    assert first_column(page) != rows
    assert page.evaluate(READ_GRID) == grid


def test_other_axes_filter_or_become_rows(publish, visit):
    page = visit(publish(four_axes()), "rows=nonsense&only.python=nonsense")
    grid = page.evaluate(READ_GRID)
    page.get_by_label("Rows").select_option("python")
    page.locator("#grid").get_by_label("threads").select_option("8")
    assert first_column(page) == ["3.10", "3.11", "3.12"]
    assert page.evaluate(READ_GRID) == {key: text for key, text in grid.items() if "threads 8" in key}


def test_a_cell_opens_by_url_with_its_evidence_and_command(publish, visit):
    fields = CRASH | {"lock": Lock(apt={"tesseract-ocr": "4.1.1-2.1"}), "dockerfile": log_name("")}
    fields["machine"] = {"cpus": "1"}
    results = matrix({"a": ["1", "2"]}, lambda a: fields if a == "1" else {})
    folder = publish(results, logs={CRASH["summary"]: b"\x1b[31mred\x1b[0m \xff", "": "FROM debian"})
    page = visit(folder, "cell=a=1", permissions=["clipboard-read", "clipboard-write"])
    cell = page.get_by_role("dialog")
    expect(cell.locator(".log")).to_have_text("red \ufffd")
    for text in (
        "tesseract::LSTM::Backward",
        "exit 1, 1.25 s",
        "tesseract-ocr 4.1.1-2.1",
        "FROM debian",
        "cpus 1",
        "expects pass",
    ):
        expect(cell).to_contain_text(text)
    cell.get_by_role("button", name="Copy").first.click()
    expect(cell.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"envdoctor matrix replay '{folder}/results.json' a=1 --engine local"
    expect(cell).to_contain_text(f"envdoctor matrix export '{folder}/results.json' a=1 --out repro")
    cell.get_by_role("link", name="Change a to 2").click()
    expect(cell.locator("header")).to_contain_text("✓ passa 2")
    page.go_back()
    expect(cell.locator("header")).to_contain_text("SIGSEGV")


def test_a_cell_explains_an_outdated_flaky_or_unexpected_result(publish, visit):
    page = visit(publish(every_state()))
    said = {
        "lib=b,tool=1": "says nothing about whether the configuration works",
        "lib=b,tool=2": "the index answered 503",
        "lib=b,tool=3": "(fail) is not used",
        "lib=a,tool=2": "Flaky",
        "lib=d,tool=1": "the matrix expects crash",
        "lib=gone": "not in the latest results",
    }
    for cell_id, text in said.items():
        page.evaluate("id => { location.hash = `cell=${id}` }", cell_id)
        expect(page.get_by_role("dialog")).to_contain_text(text)


def test_a_matrix_with_no_axes_opens_its_cell(publish, visit):
    page = visit(publish(matrix({}, lambda: CRASH)))
    page.locator("a.chip").click()
    expect(page.locator("dialog code").first).to_contain_text("/results.json' --engine local")


def test_the_keyboard_reaches_opens_and_closes_a_cell(publish, visit):
    page = visit(publish(tesseract()))
    page.locator("#swap").focus()
    for key in ("Enter", "Enter", "Tab", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#cell-title")).to_have_text("tesseract 5.3.0, model tessdata_fast")
    page.keyboard.press("Escape")
    expect(page.locator('[data-cell="7"]')).to_be_focused()
    page.wait_for_url(lambda url: "cell=" not in url)
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="badge")).to_be_focused()


def test_without_javascript_findings_and_grid_read_and_a_cell_leads_to_its_log(publish, visit):
    page = visit(publish(tesseract(at=days_ago(4))), java_script_enabled=False)
    expect(page.get_by_text("Crashes when tesseract is 4.1.1")).to_be_visible()
    expect(page.locator("#stale")).to_be_visible()
    expect(page.locator("#check")).to_be_hidden()
    expect(page.locator("#panels a.chip")).to_have_count(15)
    page.locator("a.chip").first.click()
    expect(page.locator("body")).to_contain_text("starting\nlstmtraining died")


def test_a_page_turns_stale_without_being_written_again(publish, visit, site):
    for folder in (publish(all_passing(tesseract(), at=days_ago(0))), site):
        page = visit(folder)
        expect(page.locator(".status")).to_have_css("color", "rgb(20, 102, 58)")
        expect(page.locator("[data-stale-since]")).to_be_hidden()
        page.clock.set_fixed_time(days_ago(-3.1))
        reload(page)
        expect(page.locator("[data-stale-since]")).to_be_visible()
        expect(page.locator("time").first).to_have_text("3 days ago")
        expect(page.locator(".status")).to_have_css("color", "rgb(88, 94, 104)")


def test_history_shows_the_regression_the_fix_and_the_newest_good_nightly(publish, visit):
    page = visit(publish(*map(night, range(1, 6))))
    expect(page.locator("#changes")).to_contain_text("First good widget 1.0.dev5")
    expect(page.locator(".good-build")).to_contain_text("no unexpected failure: 1.0.dev5")
    regression = page.locator("#history [data-kind=regressed]")
    expect(regression).to_contain_text("Last good widget 1.0.dev2 First bad widget 1.0.dev3")
    expect(regression.locator(".packages")).to_have_text("widget 1.0.dev2 → 1.0.dev3")
    page.locator("a.chip.fail").first.click()
    expect(page.locator(".strip span")).to_have_text(["✕", "✕"])


def test_markup_stays_text_and_links_are_http(publish, visit, site):
    publish(all_passing(full_of_markup(), at=days_ago(1)), full_of_markup(), logs={MARKUP: MARKUP})
    page = visit(site)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.locator("#swap").click()
    for select in page.locator("#check select").all():
        select.select_option(index=1)
    expect(page.locator("#answer [data-verdict=broken]")).to_contain_text(MARKUP)
    page.locator("a.chip.crash").first.click()
    expect(page.locator(".log")).to_have_text(MARKUP)
    assert page.locator("img, [onclick], [onerror]").count() == 0
    assert set(page.evaluate("[...document.links].map(link => link.protocol)")) == {"file:", "https:"}


def test_a_large_page_is_small_and_loads_details_on_demand_under_a_sub_path(publish, visit, site):
    axes = {"a": list(map(str, range(20))), "b": list(map(str, range(10))), "c": list(map(str, range(10)))}
    folder = publish(matrix(axes, lambda a, b, c: CRASH if a == "19" else {}))
    assert (folder / "index.html").stat().st_size < 500_000
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = visit(folder, origin=f"http://127.0.0.1:{server.server_port}/a%20site")
        assert page.locator("script[src]").count() == 0
        page.locator("a.chip").last.click()
        expect(page.locator("#cell-title")).to_have_text("a 19, b 9, c 9")
        assert page.locator("script[src]").count() == 1
        server.shutdown()


def test_a_page_left_open_over_a_new_run_asks_to_be_reloaded(publish, visit):
    page = visit(publish(tesseract(at=days_ago(1))), errors_expected=True)
    publish(tesseract())
    page.locator("a.chip").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("reload the page")
