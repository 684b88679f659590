"""Contrast and width, measured in the browser."""

import pytest
from playwright.sync_api import expect

from tests.report import scenes
from tests.report.samples import every_state, four_axes, full_of_markup, night, tesseract

# Each visible text's contrast with the nearest background behind it, by WCAG's formula.
CONTRASTS = """() => {
    const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
    const luminance = (colour) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, at) => {
        const c = channels(colour)[at] / 255;
        return sum + weight * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    }, 0.05);
    const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
    };
    const ownText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    return [...document.body.querySelectorAll("*")].filter((e) => ownText(e) && e.checkVisibility()).map((element) => {
        const pair = [luminance(getComputedStyle(element).color), luminance(behind(element))];
        return [element.textContent, Math.max(...pair) / Math.min(...pair)];
    });
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_aa_contrast(publish, visit, site, scheme):
    states, nightly = publish(every_state()), publish(*map(night, range(1, 6)))
    opened = visit(states, "cell=lib=a,tool=2&my.lib=a&my.tool=2", color_scheme=scheme)
    expect(opened.locator(".log")).to_be_visible()
    for page in (opened, visit(nightly, color_scheme=scheme), visit(site, color_scheme=scheme)):
        contrasts = page.evaluate(CONTRASTS)
        assert len(contrasts) > 10
        assert [text for text, ratio in contrasts if ratio < 4.5] == []
    background = "rgb(17, 19, 23)" if scheme == "dark" else "rgb(246, 246, 244)"
    expect(opened.locator("body")).to_have_css("background-color", background)


def test_nothing_is_wider_than_a_phone(publish, visit, site):
    folders = [publish(results) for results in (four_axes(), every_state(), full_of_markup("long" * 40))]
    for folder in (*folders, site):
        page = visit(folder, "my.__proto__=constructor", viewport={"width": 340, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 340, folder.name


def test_the_grid_is_transposed_to_fit_a_phone(publish, visit):
    page = visit(publish(tesseract()), viewport={"width": 390, "height": 800})
    expect(page.locator("#panels thead th[scope=col]")).to_have_text(["model", "4.1.1", "5.3.0", "5.5.0"])


# The texts of the elements that stick out of their card, or overlap another.
CLASHES = """(elements) => elements.filter((element) => {
    const [box, card] = [element, element.closest(".card")].map((each) => each.getBoundingClientRect());
    const overlaps = (other) => Math.min(box.right, other.right) - Math.max(box.left, other.left) > 1
        && Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > 1;
    return box.right > card.right
        || elements.some((other) => other !== element && overlaps(other.getBoundingClientRect()));
}).map((element) => element.textContent)"""


@pytest.mark.parametrize(
    ("scene", "parts"),
    [
        (scenes.run_sample, "#listed tbody th div, #listed .chip"),
        (scenes.run_suite, ".reach, #tests th, #tests td"),
        (scenes.run_with_measurements, ".plot text"),
    ],
)
def test_on_a_phone_nothing_hides_another_part_or_leaves_its_card(nights, visit, site, scene, parts):
    scene(nights)
    page = visit(nights.site.rename(site) / "m", viewport={"width": 390, "height": 800})
    assert page.locator(parts).count() > 20 and page.locator(parts).evaluate_all(CLASHES) == []
    assert all(head.bounding_box()["height"] < 200 for head in page.locator("#tests thead").all())
