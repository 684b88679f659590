"""The keys of a matrix file. This one table reads a file, and makes the JSON Schema that editors use."""

from msgspec.structs import replace

from envdoctor.matrix import scalars
from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.parse.shapes import DEFINITIONS, Either, Fields, Json, ListItem, ListOf, MappingOf, Shape, Text
from envdoctor.matrix.parse.yaml_tree import Node
from envdoctor.matrix.scalars import SETTINGS
from envdoctor.outcome import Outcome

# Recipe keys stay text here: they are templates, and render/items.py converts them after rendering.
TEXT = Text()
TEXTS = ListOf(TEXT)
PATTERNS = ListOf(Text(scalars.pattern))
SELECTOR = MappingOf(TEXTS)


def _advise_top_level(name: str) -> str | None:
    """Return advice for a top-level key that was found deeper in the file."""
    return "It belongs at the top level; check its indent." if name in MATRIX.fields else None


def _advise_under_axis(name: str) -> str | None:
    """Return advice for an axis key that was found at the top level."""
    return "It belongs under an axis; check its indent." if name in AXIS.fields else None


def _advise_in_axis(name: str) -> str | None:
    """Return advice for an unknown key in an axis."""
    if name[:1].isdigit():
        return 'Values go under "values".'
    return _advise_top_level(name)


FILE = Fields(
    {
        "path": (TEXT, "A file or folder, relative to the matrix file."),
        "publish": (TEXT, "What of a path may be in results and exports: always, needed or never."),
        "url": (TEXT, "A download; needs sha256."),
        "sha256": (TEXT, "The download's SHA-256."),
        "git": (TEXT, "A repository, under sources; needs ref."),
        "ref": (TEXT, "A tag, branch or commit."),
        "submodules": (TEXT, "Whether the repository's submodules are fetched. Default true."),
    },
    where=lambda place: f' in {place[-2]} entry "{place[-1]}"',
)
FILES = Either(
    MappingOf(Either(FILE, TEXT)),
    ListOf(ListItem(if_mapping="a list holds paths only. To name files or use URLs, write a mapping with no dashes.")),
)
MACHINE = Fields(
    {name: (TEXT, description) for name, (_, description) in SETTINGS.items()},
    where=lambda place: " in machine",
)
MEASURE = Fields(
    {
        "match": (TEXT, "A regular expression whose first group is the value."),
        "tolerance": (TEXT, "How far values may differ: 5x, 2% or 1e-9."),
    },
    where=lambda place: f' in measure entry "{place[-1]}"',
    required=("match",),
)
RECIPE: dict[str, tuple[Shape, str]] = {
    "base": (TEXT, "Container image. Default debian:bookworm-slim."),
    "platform": (TEXT, "linux/amd64 or linux/arm64."),
    "apt": (TEXTS, "Debian packages: name or name=version."),
    "python": (TEXT, "Interpreter version, from conda-forge; or system."),
    "conda": (TEXTS, "conda-forge match specs."),
    "pip": (TEXTS, "Requirements, -r files, wheels and project folders."),
    "pip_wheels_only": (TEXT, "true never builds a source package."),
    "pip_isolation": (TEXT, "false builds source packages against the cell's own packages."),
    "pip_index": (TEXTS, "Extra index URLs."),
    "resolution": (TEXT, "Which pip versions to choose: highest (default), lowest or lowest-direct."),
    "as_of": (TEXT, "Resolve pip and conda as of this UTC date or time."),
    "sources": (FILES, "Files for setup and dockerfile."),
    "setup": (TEXTS, "Shell commands that finish the environment."),
    "setup_timeout": (TEXT, "For making the environment. Default 1h."),
    "dockerfile": (TEXT, "A Jinja fragment of Dockerfile instructions."),
    "files": (FILES, "Files for build and run."),
    "env": (MappingOf(TEXT), "Variables for build and run."),
    "pass_env": (TEXTS, "Variables that build and run get from your shell. Their values are not stored."),
    "vars": (MappingOf(TEXT), "Extra template names."),
    "build": (TEXT, "Shell text that compiles the repro."),
    "run": (TEXT, "Shell text: the repro. Exit 0 means healthy."),
    "output": (TEXT, "A regular expression that the output must contain."),
    "junit": (TEXT, "A glob for the JUnit XML files that run writes. pytest needs none."),
    "artifacts": (TEXTS, "Globs for other files to keep."),
    "measure": (MappingOf(Either(MEASURE, TEXT)), "Values to read from the output, by name."),
    "timeout": (TEXT, "For run. Default 10m."),
    "build_timeout": (TEXT, "For build. Default 10m."),
    "memory": (TEXT, "A cap such as 512M."),
    "machine": (MACHINE, "Settings of the machine that the repro sees."),
    "network": (TEXT, "Whether build and run have a network. Default false."),
    "repeat": (TEXT, "Runs per cell."),
    "trace": (TEXT, "Watch for crashes with a tracer. Default true."),
    "ignore_crashes": (TEXTS, "Programs that are expected to crash."),
}
DISCOVER = Fields(
    {
        "pip": (Text(scalars.pip_name), "The pip package whose versions to list."),
        "conda": (Text(scalars.conda_name), "The conda package whose versions to list."),
        "git": (Text(scalars.git_word), "The folder or URL of a repository whose commits to list."),
        "range": (TEXT, 'Such as ">=19,<26", or v1.0..main for git.'),
        "last": (Text(scalars.count), "Keep only this many of the newest."),
        "each": (Text(choices=("release", "minor", "major")), "Every release, or one of each series."),
        "floor": (Text(scalars.boolean), "Add the oldest release in the range."),
        "prereleases": (Text(scalars.boolean), "Add pre-releases."),
        "yanked": (Text(scalars.boolean), "Add yanked releases."),
    },
    where=lambda place: " in discover",
)
VALUE = Fields(
    {
        **RECIPE,
        "discover": (DISCOVER, "Replace this value with the versions that an index lists."),
        "recognize": (PATTERNS, "A match in pasted text means this value."),
    },
    where=lambda place: f' in value "{place[-1]}" of axis "{place[1]}"',
    advise=_advise_top_level,
)
VALUE_LIST = ListOf(
    ListItem(
        if_mapping="a list of values holds text only. To give values recipe keys, write a mapping with no dashes."
    ),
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
        "values": (Either(MappingOf(VALUE, keep_unset=True), VALUE_LIST), "A list, or value: recipe keys."),
        "pip": (Text(scalars.pip_name), "Each value is a version of this pip package."),
        "conda": (Text(scalars.conda_name), "Each value is a version of this conda package."),
        "apt": (Text(scalars.apt_name), "Each value is a version of this Debian package."),
        "env": (Text(scalars.variable), "Each value is the content of this variable."),
        "machine": (Text(choices=tuple(SETTINGS)), "Each value is a value of this machine setting."),
        "discover": (DISCOVER, "Ask the index for the values."),
        "probe": (PROBE, "Reads this axis's real value, in a cell and on a user's machine."),
        "recognize": (ListOf(Text(scalars.capturing_pattern)), "Find this axis in pasted text, as the first group."),
        "title": (TEXT, "Shown in the report."),
    },
    where=lambda place: f' in axis "{place[1]}"',
    advise=_advise_in_axis,
)
EXPECTATION = Fields(
    {
        "when": (SELECTOR, "Which cells: for some axes a value, a list or a version range."),
        "outcome": (ListOf(Text(choices=(*map(str, Outcome), "any"))), "One outcome, a list, or any."),
        "signal": (Text(scalars.signal_name), "The signal's name."),
        "frame": (TEXT, "Text that a stack frame must contain."),
        "output": (Text(scalars.pattern), "A regular expression that the output must contain."),
        "tests": (TEXTS, "The tests that are expected to fail."),
        "recognize": (PATTERNS, "Mark pasted text as this problem."),
        "note": (TEXT, "Why it happens."),
        "fix": (TEXT, "What to do."),
        "link": (Text(scalars.web_url), "Where to read more."),
    },
    where=lambda place: " in expect",
    required=("outcome",),
    advise=_advise_top_level,
)
MATRIX = Fields(
    {
        "name": (Text(scalars.folder_name), "Folder and id in reports."),
        "title": (TEXT, "Shown in the report."),
        "description": (TEXT, "Shown in the report."),
        "links": (ListOf(Text(scalars.web_url)), "Shown in the report."),
        "axes": (MappingOf(Either(AXIS, VALUE_LIST), keep_unset=True), "What varies."),
        "exclude": (ListOf(SELECTOR), "Cells to drop, as in GitHub Actions."),
        "include": (ListOf(MappingOf(TEXT)), "Keys or cells to add, as in GitHub Actions."),
        "expect": (ListOf(EXPECTATION), "Known outcomes."),
        **RECIPE,
    },
    where=lambda place: "",
    advise=_advise_under_axis,
)


def parse_keys(root: Node, errors: ErrorCollector) -> Json:
    """Return the valid keys of a file as plain data, and add an error for each invalid one."""
    if root.invalid:
        raise errors.error()
    if not isinstance(root.value, dict):
        what = "empty" if root.value is None else "not a mapping"
        errors.fail(root.position, f'this file is {what}. A matrix needs a line such as "run: python repro.py".')
    keys = {name: node for name, node in root.value.items() if not name.startswith("x-")}
    _reject_misplaced_lists(keys, errors)
    entries = MATRIX.read(replace(root, value=keys), (), errors)
    if entries is None:
        raise errors.error()
    return dict(entries)


def _reject_misplaced_lists(keys: dict[str, Node], errors: ErrorCollector) -> None:
    """Report and remove `include`, `exclude` and `expect` under `axes`, as in a copy from GitHub Actions."""
    axes = keys.get("axes")
    if axes and isinstance(axes.value, dict):
        misplaced = axes.value.keys() & {"include", "exclude", "expect"}
        for name in misplaced:
            errors.add_at(axes.key_positions[name], f'"{name}" belongs at the top level, beside "axes". Unindent it.')
            errors.unreadable.add((name,))
        keys["axes"] = replace(axes, value={name: axis for name, axis in axes.value.items() if name not in misplaced})


def json_schema() -> Json:
    """Return the JSON Schema of a matrix file."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "envdoctor matrix",
        **MATRIX.json_schema(),
        "type": "object",
        "patternProperties": {"^x-": {}},
        "$defs": DEFINITIONS,
    }
