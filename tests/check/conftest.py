import json
from pathlib import Path

import msgspec
import pytest

import envdoctor.check
from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.page import build_page_data
from envdoctor.check.readers.paste import PasteReader
from envdoctor.check.verdict.decide import decide
from envdoctor.cli.check import handle_check
from envdoctor.cli.commands import build_parser
from envdoctor.results.document import encode


@pytest.fixture(scope="module")
def page(browser):
    """A blank page with the scripts of check/browser."""
    page = browser.new_page()
    for script in sorted(Path(envdoctor.check.__file__).parent.glob("browser/*.js")):
        page.add_script_tag(path=script)
    return page


@pytest.fixture
def in_python():
    def answers(results, texts):
        data = build_check_data(results)
        return json.loads(msgspec.json.encode([decide(data, PasteReader(text).read(data, {})) for text in texts]))

    return answers


@pytest.fixture
def in_browser(page):
    script = """async json => {
        const [data, texts] = JSON.parse(json);
        const answers = [];
        for (const text of texts) answers.push(decide(data, await readPaste(data, text)));
        return JSON.stringify(answers);
    }"""
    return lambda results, texts: json.loads(page.evaluate(script, json.dumps([build_page_data(results), texts])))


@pytest.fixture(params=["in_python", "in_browser"])
def answers(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def site(tmp_path):
    def store(*matrices):
        for results in matrices:
            (tmp_path / "site" / results.name).mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / results.name / "results.json").write_bytes(encode(results))
        return tmp_path / "site"

    return store


@pytest.fixture
def check(capsys):
    """Runs the command, and gives its exit code and its output, parsed if it is JSON."""

    def run(*arguments):
        code = handle_check(build_parser().parse_args(["check", *map(str, arguments)]))
        output = capsys.readouterr().out
        return code, json.loads(output) if "--json" in arguments else output

    return run
