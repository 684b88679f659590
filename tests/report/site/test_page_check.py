"""The page's "Check your configuration"."""

from msgspec.structs import replace
from playwright.sync_api import expect

from envdoctor.results.document import read_results
from tests.check.cases import MEASURED, PASTES
from tests.report.samples import jinja, tesseract
from tests.support.browser import reload


def verdict(page, wanted):
    answer = page.locator("#answer > div")
    expect(answer).to_have_attribute("data-verdict", wanted, timeout=15_000)
    return answer


def test_selecting_answers_marks_the_cell_and_lives_in_the_url(publish, visit):
    page = visit(publish(tesseract()))
    check = page.locator("#check")
    check.get_by_label("tesseract").select_option("4.1.1")
    expect(verdict(page, "depends")).to_contain_text("unless model is tessdata_best or none")
    check.get_by_label("model").select_option("tessdata")
    reload(page)
    expect(verdict(page, "broken")).to_contain_text("Change model to tessdata_best")
    expect(page.locator(".yours")).to_have_attribute("data-cell", "1")
    check.get_by_label("model").select_option("tessdata_best")
    verdict(page, "ok").get_by_role("link").click()
    expect(page.locator("#cell-title")).to_have_text("tesseract 4.1.1, model tessdata_best")


def test_a_paste_replaces_earlier_picks_and_stays_out_of_the_url(publish, visit):
    page = visit(publish(jinja()), "my.jinja2=3.0.3&my.markupsafe=2.1.0")
    verdict(page, "ok")
    page.locator("#paste").fill("Jinja2==2.11.3\r\nMarkupSafe==2.1.0\r\n")
    expect(verdict(page, "broken").locator("code").first).to_contain_text("jinja2==3.0.3")
    assert "2.11.3" not in page.url
    page.locator("#check").get_by_label("markupsafe").select_option("2.0.1")
    expect(verdict(page, "ok")).to_contain_text("jinja2 2.11.3, markupsafe 2.0.1")


def test_an_unmeasured_version_is_not_called_fine_and_an_empty_box_has_no_answer(publish, visit):
    page = visit(publish(jinja()))
    page.locator("#paste").fill("Jinja2==3.1.6\nMarkupSafe==2.1.0")
    verdict(page, "unknown")
    page.locator("#paste").fill("")
    expect(page.locator("#answer")).to_be_empty()


def test_text_from_which_nothing_is_read_does_not_keep_the_old_answer(publish, visit):
    page = visit(publish(jinja()), "my.jinja2=3.0.3&my.markupsafe=2.1.0")
    verdict(page, "ok")
    page.locator("#paste").fill("Jinja2 @ file:///build/jinja2")
    expect(verdict(page, "unknown")).to_contain_text("paste the output of pip list")
    page.locator("#check").get_by_label("jinja2").select_option("3.0.3")
    verdict(page, "depends")


def test_a_crash_is_not_ok_whatever_is_picked(publish, visit):
    page = visit(publish(jinja()), "my.jinja2=3.0.3&my.markupsafe=2.1.0")
    page.locator("#paste").fill("Segmentation fault (core dumped)")
    expect(verdict(page, "unknown")).to_contain_text("not the known one")
    expect(page.locator("#answer .command")).to_contain_text(f"diagnose --known '{page.url.partition('#')[0]}' --")


def test_a_date_is_asked_for_in_plain_words_and_a_match_is_a_known_failure(publish, visit):
    page = visit(publish(read_results(MEASURED / "openai-httpx-transitive")))
    page.locator("#paste").fill(PASTES["openai-httpx-transitive"].splitlines()[-1])
    expect(verdict(page, "depends")).to_contain_text("Known failure")
    expect(page.locator("#check .choices")).to_contain_text("packages installed on")
    expect(page.locator("#answer")).to_contain_text("To give your openai and full package list, paste")


def test_another_version_can_be_typed_and_lives_in_the_url(publish, visit):
    page = visit(publish(jinja()), "my.markupsafe=2.1.0")
    page.locator("#check select").first.select_option("another version")
    page.get_by_role("textbox", name="Your version").press_sequentially("3.0.31")
    reload(page)
    expect(verdict(page, "unknown")).to_contain_text("jinja2 3.0.31 was not measured")


def test_an_answer_has_alternative_fixes_and_the_link_and_a_slow_pattern_is_stopped(publish, browser):
    results = jinja()
    findings = [replace(one, link="https://example.org/why", recognize=["(a|aa)+$"]) for one in results.findings]
    page = browser.new_page()
    page.goto((publish(replace(results, findings=findings)) / "index.html").as_uri())
    page.locator("#paste").fill("Jinja2==2.11.3\nMarkupSafe==2.1.0\n" + "a" * 80 + "!")
    answer = verdict(page, "broken")
    expect(answer.locator(".remedy strong")).to_have_text(["Fix:", "Or:"])
    expect(answer.get_by_role("link").first).to_have_attribute("href", "https://example.org/why")
    expect(answer).to_contain_text("1 of the matrix's patterns could not be run")
    page.close()
