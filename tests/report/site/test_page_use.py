"""Finding one's way around a matrix's page: Back, the list of failures, the keyboard, a phone, the command."""

import shlex
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.report import scenes
from tests.report.samples import CRASH, matrix, tesseract
from tests.support.browser import reload

PHONE = {"viewport": {"width": 390, "height": 800}}


@contextmanager
def serve(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def numbers(count):
    return [str(number) for number in range(count)]


def close_cell(page):
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "cell=" not in url)
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_back_leaves_the_page_after_cells_were_opened_and_closed(publish, visit, site):
    publish(tesseract())
    page = visit(site)
    page.get_by_role("link", name="Training").click()
    page.locator("#swap").click()
    for number in (0, 1):
        page.locator(f'[data-cell="{number}"]').click()
        page.get_by_role("dialog").get_by_role("link", name="Change model").first.click()
        expect(page.locator("dialog header")).to_contain_text("pass")
        close_cell(page)
    assert "rows=" in page.url
    page.go_back()
    expect(page.locator("h1")).to_have_text("Compatibility reports")


def test_a_link_may_have_its_axes_in_any_order_and_its_cell_closes(publish, visit):
    page = visit(publish(tesseract()), "cell=model=system,tesseract=4.1.1")
    expect(page.locator("#cell-title")).to_have_text("tesseract 4.1.1, model system")
    page.get_by_role("dialog").get_by_role("link", name="Change model").first.click()
    expect(page.locator("dialog header")).to_contain_text("pass")
    close_cell(page)


def test_a_double_click_leaves_the_cell_open(publish, visit):
    page = visit(publish(tesseract()))
    page.locator("a.chip").first.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.get_by_role("dialog")).to_be_visible()
    page.mouse.click(5, 300)
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_on_a_phone_failures_only_brings_every_failure_on_screen(publish, visit):
    axes = {"a": numbers(8), "b": numbers(8), "c": numbers(2), "d": numbers(2)}
    page = visit(publish(matrix(axes, lambda a, b, c, d: CRASH if min(a, b) > "4" and c == "1" else {})), **PHONE)
    expect(page.locator(".count")).to_have_count(page.locator("#panels table").count())
    counts = page.locator(".count").all_inner_texts()
    page.get_by_label("Failures only").check()
    reload(page)
    edges = page.locator("#grid a.chip").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    assert len(edges) == 18 and max(edges) <= 390
    expect(page.locator(".count")).to_have_text(["9 of 64 failing"] * 2)
    page.get_by_label("Failures only").uncheck()
    expect(page.locator(".count")).to_have_text(counts)


def test_failures_only_filters_a_list_and_is_absent_when_all_pass(publish, visit):
    page = visit(publish(matrix({"n": numbers(4)}, lambda n: CRASH if n == "2" else {})), "failures=only")
    expect(page.locator("#grid a.chip:visible")).to_have_text(["✕ SIGSEGV !"])
    page = visit(publish(matrix({"n": numbers(4)}, name="good")), "failures=only")
    expect(page.get_by_label("Failures only")).to_be_hidden()
    expect(page.locator("#grid a.chip:visible")).to_have_count(4)


def test_long_values_leave_room_in_a_cell(publish, visit):
    page = visit(publish(matrix({"flags": ["-fsomething " * 60], "more": ["x" * 500]}, lambda **_: CRASH)), **PHONE)
    page.locator("a.chip").click()
    assert page.locator("dialog header").bounding_box()["height"] < 130
    expect(page.get_by_role("dialog")).to_contain_text("x" * 500)


@pytest.mark.parametrize("key", ["ArrowRight", "ArrowDown"])
def test_the_keyboard_reaches_every_cell_of_a_diagonal(publish, visit, key):
    page = visit(publish(matrix({"a": numbers(3), "b": numbers(3)}, lambda a, b: {} if a == b else None)))
    page.locator("a.chip").first.focus()
    for number in (1, 2, 2):
        page.keyboard.press(key)
        expect(page.locator(f'[data-cell="{number}"]')).to_be_focused()


def test_shift_tab_keeps_the_focus_below_the_header(publish, visit):
    page = visit(publish(tesseract()), "cell=tesseract=4.1.1,model=system", viewport={"width": 390, "height": 300})
    page.locator("dialog .log").focus()
    header = page.locator("dialog header").bounding_box()
    for _ in range(4):
        page.keyboard.press("Shift+Tab")
        assert page.locator(":focus").bounding_box()["y"] >= header["y"] + header["height"]


def test_column_headings_stay_in_view(publish, visit):
    page = visit(publish(matrix({"a": numbers(60), "b": numbers(3)})))
    page.locator("a.chip").last.scroll_into_view_if_needed()
    expect(page.locator("#panels thead th").last).to_be_in_viewport()


def test_a_whole_log_is_utf8_on_a_server_that_names_no_encoding(publish, visit, site):
    folder = publish(matrix({}, lambda: CRASH), logs={CRASH["summary"]: "«é» → 終"})
    with serve(site) as origin:
        page = visit(folder, "cell=", origin=origin, errors_expected=True)
        page.get_by_role("link", name="whole log").click()
        expect(page.locator("body")).to_have_text("«é» → 終")


def test_findings_that_share_cells_say_so(publish, visit):
    page = visit(publish(matrix({"a": numbers(2), "b": numbers(2)}, lambda a, b: CRASH if "1" in (a, b) else {})))
    expect(page.locator("#findings")).to_contain_text("1 also counted above")


def test_an_included_cell_adds_no_empty_slots_and_is_filtered(nights, visit, site):
    scenes.run_with_include(nights)
    page = visit(nights.site.rename(site) / "m", "rows=a&columns=d")
    for value, chips, listed in (("all", 25, 1), ("1", 12, 0), ("9", 1, 1)):
        page.locator("#only-2").select_option(value)
        expect(page.locator("#grid td .chip:visible")).to_have_count(chips)
        expect(page.locator("#listed .chip:visible")).to_have_count(listed)


def test_rearranged_tables_count_as_the_verdict_does(nights, visit, site):
    scenes.run_with_uninstallable(nights)
    page = visit(nights.site.rename(site) / "m", "rows=a&columns=b&only.d=z")
    expect(page.locator(".count")).to_have_text(["3 of 9 failing", "3 of 9 failing", "9 cannot be installed"])


@pytest.mark.parametrize("published", [pytest.param(False, marks=pytest.mark.slow), True])
def test_the_command_works_in_any_folder_and_overwrites_nothing(user, visit, site, tmp_path, published):
    user.write("far/m.yaml", "axes: {n: [1, 2]}\nfiles: [repro.sh]\nrun: sh repro.sh {{ n }}\n")
    user.write("far/repro.sh", '[ "$1" = 1 ] || kill -SEGV $$')
    user("matrix", "run", "far/m.yaml", "--engine", "local", "--out", str(site))
    (tmp_path / "far/repro.sh").unlink()
    stored = (site / "m/results.json").read_bytes()
    with serve(site) as origin:
        page = visit(site / "m", "cell=n=2", origin=origin if published else None)
        words = shlex.split(page.locator("dialog code").first.inner_text())
        assert words[-2:] == ["--engine", "local"] and words[3].startswith(origin if published else "/")
        done = user(*words[1:])
    assert done.code == 0 and "Now: crash" in done.out
    assert (site / "m/results.json").read_bytes() == stored and not (tmp_path / "reports").exists()
