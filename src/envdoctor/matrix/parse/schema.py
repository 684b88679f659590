"""The keys of a matrix file. This one table reads a file, and makes the JSON Schema that editors use."""

from msgspec.structs import replace

from envdoctor.matrix import scalars
from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.parse.shapes import DEFINITIONS, Either, Fields, Json, Listed, Many, Named, Shape, Text
from envdoctor.matrix.parse.yaml_tree import Node
from envdoctor.outcome import Outcome

# Recipe keys stay text here: they are templates, and recipe_keys.py converts what a cell renders from them.
TEXT = Text()
TEXTS = Many(TEXT)
PATTERNS = Many(Text(scalars.pattern))
SELECTOR = Named(TEXTS)


def _misplaced(name: str) -> str | None:
    return "It belongs at the top level; check its indent." if name in MATRIX.fields else None


def _misplaced_at_top(name: str) -> str | None:
    return "It belongs under an axis; check its indent." if name in AXIS.fields else None


FILE = Fields(
    {
        "path": (TEXT, "A file or folder, relative to the matrix file."),
        "url": (TEXT, "A download; needs sha256."),
        "sha256": (TEXT, "The download's SHA-256."),
        "git": (TEXT, "A repository, under sources; needs ref."),
        "ref": (TEXT, "A tag, branch or commit."),
    },
    where=lambda place: f' in {place[-2]} entry "{place[-1]}"',
)
FILES = Either(
    Named(Either(FILE, TEXT)),
    Many(Listed(if_mapping="a list holds paths only. To name files or use URLs, write a mapping with no dashes.")),
)
RECIPE: dict[str, tuple[Shape, str]] = {
    "base": (TEXT, "Container image. Default debian:bookworm-slim."),
    "platform": (TEXT, "linux/amd64 or linux/arm64."),
    "apt": (TEXTS, "Debian packages: name or name=version."),
    "python": (TEXT, "Interpreter version, from conda-forge."),
    "conda": (TEXTS, "conda-forge match specs."),
    "pip": (TEXTS, "Requirements, -r files, wheels and project folders."),
    "pip_wheels_only": (TEXT, "true never builds a source package."),
    "pip_isolation": (TEXT, "false builds source packages against the cell's own packages."),
    "pip_index": (TEXTS, "Extra index URLs."),
    "as_of": (TEXT, "Resolve pip and conda as of this UTC date or time."),
    "sources": (FILES, "Files for setup and dockerfile."),
    "setup": (TEXTS, "Shell commands that finish the environment."),
    "setup_timeout": (TEXT, "For making the environment. Default 1h."),
    "dockerfile": (TEXT, "A Jinja fragment of Dockerfile instructions."),
    "files": (FILES, "Files for build and run."),
    "env": (Named(TEXT), "Variables for build and run."),
    "vars": (Named(TEXT), "Extra template names."),
    "build": (TEXT, "Shell text that compiles the repro."),
    "run": (TEXT, "Shell text: the repro. Exit 0 means healthy."),
    "output": (TEXT, "A regular expression that the output must contain."),
    "timeout": (TEXT, "For run. Default 10m."),
    "build_timeout": (TEXT, "For build. Default 10m."),
    "memory": (TEXT, "A cap such as 512M."),
    "network": (TEXT, "Whether build and run have a network. Default false."),
    "repeat": (TEXT, "Runs per cell."),
    "trace": (TEXT, "Watch for crashes with a tracer. Default true."),
    "ignore_crashes": (TEXTS, "Programs that are meant to die."),
}
DISCOVER = Fields(
    {
        "pip": (Text(scalars.pip_name), "The pip package whose versions to list."),
        "conda": (Text(scalars.conda_name), "The conda package whose versions to list."),
        "range": (TEXT, 'Such as ">=19,<26".'),
        "last": (Text(scalars.count), "Keep only this many of the newest."),
        "each": (Text(choices=("release", "minor", "major")), "Every release, or one of each series."),
        "prereleases": (Text(scalars.boolean), "Add pre-releases."),
        "yanked": (Text(scalars.boolean), "Add yanked releases."),
    },
    where=lambda place: " in discover",
)
VALUE = Fields(
    {
        **RECIPE,
        "discover": (DISCOVER, "Stand for the versions that an index lists."),
        "recognize": (PATTERNS, "A match in pasted text means this value."),
    },
    where=lambda place: f' in value "{place[-1]}" of axis "{place[1]}"',
    advise=_misplaced,
)
VALUE_LIST = Many(
    Listed(if_mapping="a list of values holds text only. To give values recipe keys, write a mapping with no dashes."),
    if_unset='this value is empty. Remove it, or write "" for empty text or none for no package or variable.',
)
PROBE = Fields(
    {
        "run": (TEXT, "A command that prints this axis's value."),
        "match": (Text(scalars.capturing_pattern), "A regular expression whose first group is the value."),
    },
    where=lambda place: " in probe",
    required=("run", "match"),
)
AXIS = Fields(
    {
        "values": (Either(Named(VALUE, keep_unset=True), VALUE_LIST), "A list, or value: recipe keys."),
        "pip": (Text(scalars.pip_name), "Each value is a version of this pip package."),
        "conda": (Text(scalars.conda_name), "Each value is a version of this conda package."),
        "apt": (Text(scalars.apt_name), "Each value is a version of this Debian package."),
        "env": (Text(scalars.variable), "Each value is the content of this variable."),
        "discover": (DISCOVER, "Ask the index for the values."),
        "probe": (PROBE, "Proves a cell's label, and reads a user's machine."),
        "recognize": (Many(Text(scalars.capturing_pattern)), "Find this axis in pasted text, as the first group."),
        "title": (TEXT, "Shown in the report."),
    },
    where=lambda place: f' in axis "{place[1]}"',
    advise=lambda name: _misplaced(name) or ('Values go under "values".' if name[:1].isdigit() else None),
)
EXPECTATION = Fields(
    {
        "when": (SELECTOR, "Which cells: for some axes a value, a list or a version range."),
        "outcome": (Many(Text(choices=(*map(str, Outcome), "any"))), "One outcome, a list, or any."),
        "signal": (Text(scalars.signal_name), "The signal's name."),
        "frame": (TEXT, "Text that a stack frame must hold."),
        "output": (Text(scalars.pattern), "A regular expression that the output must contain."),
        "recognize": (PATTERNS, "Mark pasted text as this problem."),
        "note": (TEXT, "Why it happens."),
        "fix": (TEXT, "What to do."),
        "link": (Text(scalars.web_url), "Where to read more."),
    },
    where=lambda place: " in expect",
    required=("outcome",),
    advise=_misplaced,
)
MATRIX = Fields(
    {
        "name": (Text(scalars.folder_name), "Folder and id in reports."),
        "title": (TEXT, "Shown in the report."),
        "description": (TEXT, "Shown in the report."),
        "links": (Many(Text(scalars.web_url)), "Shown in the report."),
        "axes": (Named(Either(AXIS, VALUE_LIST), keep_unset=True), "What varies."),
        "exclude": (Many(SELECTOR), "Cells to drop, as in GitHub Actions."),
        "include": (Many(Named(TEXT)), "Keys or cells to add, as in GitHub Actions."),
        "expect": (Many(EXPECTATION), "Known outcomes."),
        **RECIPE,
    },
    where=lambda place: "",
    advise=_misplaced_at_top,
)


def parse_keys(root: Node, problems: ErrorCollector) -> Json:
    """The sound part of a file, as plain data."""
    if root.garbled:
        raise problems.error()
    if not isinstance(root.value, dict):
        what = "empty" if root.value is None else "not a mapping"
        problems.refuse(root.position, f'this file is {what}. A matrix needs a line such as "run: python repro.py".')
    keys = {name: node for name, node in root.value.items() if not name.startswith("x-")}
    _reject_misplaced_lists(keys, problems)
    if (entries := MATRIX.read(replace(root, value=keys), (), problems)) is None:
        raise problems.error()
    return dict(entries)


def _reject_misplaced_lists(keys: dict[str, Node], problems: ErrorCollector) -> None:
    """A matrix pasted from GitHub Actions has `include` and `exclude` among its axes."""
    if (axes := keys.get("axes")) and isinstance(axes.value, dict):
        misplaced = axes.value.keys() & {"include", "exclude", "expect"}
        for name in misplaced:
            problems.at(axes.key_positions[name], f'"{name}" belongs at the top level, beside "axes". Unindent it.')
            problems.unread.add((name,))
        keys["axes"] = replace(axes, value={name: axis for name, axis in axes.value.items() if name not in misplaced})


def json_schema() -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "envdoctor matrix",
        **MATRIX.json_schema(),
        "type": "object",
        "patternProperties": {"^x-": {}},
        "$defs": DEFINITIONS,
    }
