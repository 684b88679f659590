"""The page of a real diagnosis, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.doctor.pair import GO, Pair
from tests.support.browser import reload


@pytest.mark.slow
def test_the_fix_is_copied_a_proof_opens_its_trial_and_a_long_value_squeezes_nothing(tmp_path, index, visit, site):
    (tmp_path / "pair").mkdir()
    pair = Pair(tmp_path / "pair", index)
    pair.break_lib()
    pair.install(pair.bad, "extra", "1.0+" + "local" * 30)
    done = pair.diagnose(GO)
    folder = (tmp_path / "out").rename(site) / "diagnosis"
    page = visit(folder, viewport={"width": 390, "height": 800}, permissions=["clipboard-read", "clipboard-write"])

    copy = page.get_by_role("button", name="Copy").last
    page.locator("a[href^='#trial-']").last.focus()
    while not copy.evaluate("button => button === document.activeElement"):
        page.keyboard.press("Shift+Tab")
        expect(page.locator(":focus")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == done.json["fix"]

    link = page.locator("a[href^='#trial-']").first
    trial = page.locator(link.get_attribute("href"))
    for _ in range(2):
        link.click()
        expect(trial.locator("pre")).to_be_in_viewport()
        trial.locator("summary").click()
    reload(page)
    expect(trial.locator("pre")).to_be_visible()

    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        for text in page.locator("tbody tr", has_text="cause").locator("th, td").all():
            assert text.bounding_box()["height"] < 40
