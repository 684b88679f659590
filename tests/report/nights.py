"""The command, run night after night on an engine whose outcomes a test scripts."""

import html
import json
import re
from contextlib import nullcontext
from xml.etree import ElementTree

from msgspec.structs import replace

from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.results.model import Lock
from tests.support.fake_engine import FakeEngine

NIGHTLY = "axes: {lib: {pip: lib, discover: {last: 3, prereleases: true}}}\nrun: '{{ lib }}'\n"
BADGE_COLOURS = {"#1a7f45": "green", "#c0262d": "red", "#a85400": "amber", "#666d78": "grey"}


class _Engine(FakeEngine):
    """Installs the recipe's pinned packages, and `floating`. A cell may also be "503" or "uninstallable"."""

    def __init__(self, outcomes, floating, name):
        super().__init__(outcomes)
        self.host = replace(self.host, engine=name)
        self._floating = floating

    def prepare(self, recipe, progress):
        outcome = self._get_outcome(recipe.run, 0)
        if outcome in ("503", "uninstallable"):
            raise Unavailable("the index answered 503") if outcome == "503" else Uninstallable("no solution")
        pins = dict(pin.split("==") for pin in recipe.environment.pip.named)
        return replace(super().prepare(recipe, progress), lock=Lock(pip=pins | self._floating))


class Nights:
    def __init__(self, console, monkeypatch):
        self.console, self._monkeypatch = console, monkeypatch
        self.site = console.folder / "site"

    def run(self, matrix, outcomes=None, *options, days=1, found=None, floating=None, engine="local", out="site"):
        """Run the matrix `days` after the last run. `found` has the discovered versions by axis and group."""
        self.console.wait(days=days)
        fake = _Engine(outcomes, floating or {}, engine)
        self._monkeypatch.setattr("envdoctor.runner.execute.open_engine", lambda *_: nullcontext(fake))
        if found:
            (self.console.folder / "plan.json").write_text(json.dumps({"name": "m", "discovered": found}))
            options = (*options, "--discovered", "plan.json")
        done = self.console.run(matrix, out, "--markdown", "summary.md", *options)
        assert done.code != 2, done.err
        return done

    def builds(self, builds, *options, matrix=NIGHTLY, **more):
        """Run NIGHTLY with builds such as "1 2:crash 3:crash,pass". Build 1 is version 2.0.dev1."""
        outcomes = {}
        for word in builds.split():
            number, _, attempts = word.partition(":")
            outcomes[f"2.0.dev{number}"] = (attempts or "pass").split(",")
        return self.run(matrix, outcomes, *options, found={"lib": {"0": list(outcomes)}}, **more)

    def text(self, name="m/index.html"):
        markup = re.sub(r"(?s)<(script|style)\b.*?</\1>", "", (self.site / name).read_text())
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())

    def everywhere(self, done):
        """Return the page, the index, the badge, the terminal's output and the Markdown."""
        files = [self.text(name) for name in ("m/index.html", "index.html", "m/badge.svg")]
        return [*files, done.out, (self.console.folder / "summary.md").read_text()]

    def badge_colour(self):
        return BADGE_COLOURS[ElementTree.parse(self.site / "m/badge.svg").find("{*}g")[2].get("fill")]

    def feed(self, field="category"):
        """Return one field of each entry, oldest first."""
        found = ElementTree.parse(self.site / "feed.xml").findall(f"{{*}}entry/{{*}}{field}")
        return [each.get("term") or " ".join("".join(each.itertext()).split()) for each in reversed(found)]
