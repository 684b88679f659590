"""The shape of a matrix file. These models validate it, and make the JSON Schema that editors use."""

import signal
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from envdoctor.errors import suggest
from envdoctor.matrix import scalars
from envdoctor.outcome import Outcome


def _text(value: object) -> str:
    if isinstance(value, dict):
        raise ValueError('expected text, but YAML read a mapping. Put text that holds ": " or "{" in quotes.')
    if isinstance(value, list):
        raise ValueError("expected one piece of text, not a list. For several lines, start the value with |.")
    if not isinstance(value, str):
        raise ValueError("this is empty. Give it a value, or remove it.")
    if "\0" in value:
        raise ValueError("text cannot hold a NUL character. Remove it.")
    return value


def _checked(parse: Callable[[str], object]) -> AfterValidator:
    """A template is checked later, when a cell renders it."""

    def check(text: str) -> str:
        if "{{" not in text:
            parse(text)
        return text

    return AfterValidator(check)


def _listed(value: object) -> object:
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def _many(item: Any) -> BeforeValidator:
    return BeforeValidator(_listed, json_schema_input_type=item | list[item])


def _without_unset(value: object) -> object:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _outcome(text: str) -> str:
    choices = [*Outcome, "any"]
    if text not in choices:
        raise ValueError(f'unknown outcome "{text}". {suggest(text, choices)}')
    return text


def _signal(text: str) -> str:
    name = "SIG" + text.upper().removeprefix("SIG")
    if name not in signal.Signals.__members__:
        raise ValueError(f'unknown signal "{text}". {suggest(name, signal.Signals.__members__)}')
    return name


# An editor's YAML reader turns 3.11 into a number, so the JSON Schema admits every kind of scalar.
Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "number", "boolean", "null"]})]
Texts = Annotated[list[Text], _many(Text)]
TextMap = Annotated[dict[str, Text], BeforeValidator(_without_unset)]
Duration = Annotated[Text, _checked(scalars.duration)]
Switch = Annotated[Text, _checked(scalars.switch)]
Flag = Annotated[bool, BeforeValidator(lambda value: scalars.switch(_text(value)))]
Pattern = Annotated[Text, AfterValidator(scalars.pattern)]
Patterns = Annotated[list[Pattern], _many(Pattern)]
CapturingPattern = Annotated[Text, AfterValidator(scalars.capturing_pattern)]
Link = Annotated[Text, AfterValidator(scalars.web_url)]
OutcomeName = Annotated[Text, AfterValidator(_outcome), WithJsonSchema({"enum": [*Outcome, "any"]})]
SelectorEntry = Annotated[dict[str, Texts], BeforeValidator(_without_unset)]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, data: object) -> object:
        if not isinstance(data, dict):
            return {} if data is None else data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class FileEntry(Entry):
    path: Text | None = Field(None, description="A file or folder, relative to the matrix file.")
    url: Annotated[Text, _checked(scalars.web_url)] | None = Field(None, description="A download; needs sha256.")
    sha256: Annotated[Text, _checked(scalars.sha256)] | None = None
    git: Annotated[Text, _checked(scalars.git_word)] | None = Field(None, description="A repository; needs ref.")
    ref: Annotated[Text, _checked(scalars.git_word)] | None = Field(None, description="A tag, branch or commit.")


def _named_files(value: object) -> object:
    """A listed path has no name yet: it is keyed by its index until a cell has rendered it."""
    if isinstance(value, dict):
        return {name: {"path": item} if isinstance(item, str) else item for name, item in value.items() if item}
    paths = value if isinstance(value, list) else [value]
    if not all(isinstance(path, str | None) for path in paths):
        raise ValueError(
            "a list holds paths only. To name files or use URLs, write a mapping: name: {url: …, sha256: …}."
        )
    return {index: {"path": path} for index, path in enumerate(paths) if path}


Files = Annotated[
    dict[Any, FileEntry], BeforeValidator(_named_files, json_schema_input_type=Texts | dict[str, Text | FileEntry])
]


class RecipeEntry(Entry):
    base: Annotated[Text, _checked(scalars.image)] | None = Field(None, description="Container image.")
    platform: Annotated[Text, _checked(scalars.platform)] | None = Field(None, description="linux/amd64, linux/arm64.")
    apt: Texts = Field([], description="Debian packages: name or name=version.")
    python: Annotated[Text, _checked(scalars.python)] | None = Field(None, description="Interpreter version.")
    conda: Texts = Field([], description="conda-forge match specs.")
    pip: Texts = Field([], description="Requirements, -r files, wheels and project folders.")
    pip_wheels_only: Switch | None = Field(None, description="Never build a source package.")
    pip_isolation: Switch | None = Field(None, description="false builds against the cell's own packages.")
    pip_index: Texts = Field([], description="Extra index URLs.")
    as_of: Annotated[Text, _checked(scalars.moment)] | None = Field(None, description="Resolve as of this UTC date.")
    sources: Files = Field({}, description="Files for setup and dockerfile.")
    setup: Texts = Field([], description="Shell commands that finish the environment.")
    setup_timeout: Duration | None = Field(None, description="For making the environment. Default 1h.")
    dockerfile: Text | None = Field(None, description="A Jinja fragment of Dockerfile instructions.")
    files: Files = Field({}, description="Files for build and run.")
    env: TextMap = Field({}, description="Variables for build and run.")
    vars: TextMap = Field({}, description="Extra template names.")
    build: Text | None = Field(None, description="Shell text that compiles the repro.")
    run: Text | None = Field(None, description="Shell text: the repro. Exit 0 means healthy.")
    output: Annotated[Text, _checked(scalars.pattern)] | None = Field(None, description="Output must match this.")
    timeout: Duration | None = Field(None, description="For run. Default 10m.")
    build_timeout: Duration | None = Field(None, description="For build. Default 10m.")
    memory: Annotated[Text, _checked(scalars.size)] | None = Field(None, description="A cap such as 512M.")
    network: Switch | None = Field(None, description="Whether build and run have a network. Default false.")
    repeat: Annotated[Text, _checked(scalars.count)] | None = Field(None, description="Runs per cell.")
    trace: Switch | None = Field(None, description="Watch for crashes with a tracer. Default true.")
    ignore_crashes: Texts = Field([], description="Programs that are meant to die.")


class DiscoverEntry(Entry):
    pip: Text | None = Field(None, description="Under a value: the package whose versions it stands for.")
    conda: Text | None = None
    range: Text | None = Field(None, description='Such as ">=19,<26".')
    last: Annotated[int, BeforeValidator(lambda value: scalars.count(_text(value)))] | None = None
    each: Literal["release", "minor", "major"] = "release"
    prereleases: Flag = False
    yanked: Flag = False


class ValueEntry(RecipeEntry):
    discover: DiscoverEntry | None = Field(None, description="Stand for the versions that an index lists.")
    recognize: Patterns = Field([], description="A match in pasted text means this value.")


def _named_values(value: object) -> object:
    if isinstance(value, dict):
        return value
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("a list of values holds text only. To give values recipe keys, write a mapping: value: {…}.")
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f'value "{repeated[0]}" is listed twice. Keep one.')
    return dict.fromkeys(names)


class ProbeEntry(Entry):
    run: Text = Field(description="A command that prints this axis's value.")
    match: CapturingPattern = Field(description="Its first group is the value.")


class AxisEntry(Entry):
    values: Annotated[
        dict[Text, ValueEntry],
        BeforeValidator(_named_values, json_schema_input_type=Texts | dict[str, ValueEntry | None]),
    ] = Field({}, description="A list, or value: recipe keys.")
    pip: Text | None = Field(None, description="Each value is a version of this pip package.")
    conda: Text | None = Field(None, description="Each value is a version of this conda package.")
    apt: Text | None = Field(None, description="Each value is a version of this Debian package.")
    env: Text | None = Field(None, description="Each value is the content of this variable.")
    discover: DiscoverEntry | None = Field(None, description="Ask the index for the values.")
    probe: ProbeEntry | None = Field(None, description="Proves a cell's label, and reads a user's machine.")
    recognize: Annotated[list[CapturingPattern], _many(CapturingPattern)] = Field(
        [], description="Find this axis in pasted text; the first group is the value."
    )
    title: Text | None = None


def _axis(value: object) -> object:
    return value if isinstance(value, dict | None) else {"values": value}


class ExpectEntry(Entry):
    when: SelectorEntry = Field({}, description="Which cells: for some axes a value, a list or a version range.")
    outcome: Annotated[list[OutcomeName], _many(OutcomeName), Field(min_length=1)]
    signal: Annotated[Text, AfterValidator(_signal)] | None = None
    frame: Text | None = Field(None, description="Text that a stack frame must hold.")
    output: Pattern | None = Field(None, description="A regular expression that the output must match.")
    recognize: Patterns = Field([], description="Mark pasted text as this problem.")
    note: Text | None = Field(None, description="Why it happens.")
    fix: Text | None = Field(None, description="What to do.")
    link: Link | None = None


class MatrixEntry(RecipeEntry):
    model_config = ConfigDict(title="envdoctor matrix", json_schema_extra={"patternProperties": {"^x-": {}}})

    name: Annotated[Text, AfterValidator(scalars.folder_name)] | None = Field(None, description="Folder in reports.")
    title: Text | None = None
    description: Text | None = None
    links: Annotated[list[Link], _many(Link)] = []
    axes: dict[Text, Annotated[AxisEntry, BeforeValidator(_axis, json_schema_input_type=Texts | AxisEntry)]] = Field(
        {}, description="What varies."
    )
    exclude: Annotated[list[SelectorEntry], _many(SelectorEntry)] = Field([], description="As in GitHub Actions.")
    include: Annotated[list[TextMap], _many(TextMap)] = Field([], description="As in GitHub Actions.")
    expect: Annotated[list[ExpectEntry], _many(ExpectEntry)] = Field([], description="Known outcomes.")


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **MatrixEntry.model_json_schema()}
