"""Write an exported cell's bug report in Markdown, with the ways in which the export differs from the measurement."""

import re
from collections.abc import Sequence
from pathlib import Path

from envdoctor.history.cell_history import was_measured_locally
from envdoctor.matrix.recipe import DEFAULT_BASE, Recipe
from envdoctor.outcome import Outcome
from envdoctor.report.formats.markdown_text import code, escape, fence, quote_output_end
from envdoctor.report.views.wording import describe_configuration, describe_fix, matrix_title
from envdoctor.results.failures import StackFrame
from envdoctor.results.model import CellResult, Results
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import join_limited, pluralize

_MAX_FRAMES = 20
_MAX_PACKAGES = 12
_MAX_THREADS = 4
_MAX_TESTS = 10
_FOLDERS = {
    r"/[^\s\"'():=]*/environments/[0-9a-f]{20}": "<environment>",
    r"/[^\s\"'():=]*/packages/(?:uv|conda|git|downloads)\b": "<cache>",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}/work\b": ".",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}": "<scratch>",
}


def format_issue(
    results: Results, cell: CellResult, recipe: Recipe, log: str | None, notes: list[str], *, docker: bool
) -> str:
    """Return what happened, the stacks, the versions, the nearest passing cell, and how to run it."""
    title = f"{matrix_title(results)}: {cell.signal or cell.outcome}"
    if cell.values:
        title += f" with {describe_configuration(cell.values)}"
    same = sum(attempt.outcome is cell.outcome for attempt in cell.attempts)
    attempts = f"{same} of {pluralize(len(cell.attempts), 'attempt')}"
    blocks = [f"# {escape(title)}", "## What happened"]
    blocks.append(f"Outcome: **{cell.outcome}**, in {attempts}, on {escape(cell.platform)}, {cell.measured[:10]}.")
    if cell.summary:
        blocks.append(fence(cell.summary))
    blocks += map(escape, cell.caveats)
    blocks += _format_evidence(cell)
    blocks += ["The log was not found beside the results."] if log is None else quote_output_end(log)
    blocks += ["## Versions", fence("\n".join(_list_versions(cell, recipe)) or "No package was installed.")]
    if cell.outcome is not Outcome.PASS:
        blocks += ["## The nearest configuration that passes", *_describe_fix(results, cell)]
    blocks.append("## To reproduce")
    blocks.append(
        f"Run `bash run.sh`, which needs {'Docker' if docker else 'uv'}. It installs the locked packages, and runs:"
    )
    blocks.append(fence("\n".join(script.strip() for script in (recipe.build, recipe.run) if script), "sh"))
    if recipe.output:
        blocks.append(f"The output must match {code(recipe.output)}.")
    blocks.append("Measured with envdoctor. `run.sh` was written from that result, and differs from it in these ways:")
    blocks.append("\n".join(f"- {escape(note)}" for note in notes) or "- None is known.")
    return "\n\n".join(blocks) + "\n"


def _format_evidence(cell: CellResult) -> list[str]:
    """Return the stacks, tests and measurements. Older results have only the names of the functions."""
    blocks = ["The exception and its causes:", fence("\n".join(cell.exceptions))] if cell.exceptions else []
    blocks += _format_stack("Stack", list(map(_format_frame, cell.stack)) or cell.frames)
    blocks += _format_stack("Python stack", list(map(_format_frame, cell.python_stack)) or cell.python_frames)
    # The stacks above are those of the first thread.
    for thread in cell.threads[1:_MAX_THREADS]:
        title = escape(f"{thread.process}, {thread.name} ({thread.state})")
        blocks += _format_stack(title, list(map(_format_frame, thread.python_stack or thread.stack)))
    if cell.tests and cell.tests.failures:
        failures = [f"{failure.name}: {failure.summary}" for failure in cell.tests.failures]
        blocks += ["Failed tests:", fence(join_limited(failures, _MAX_TESTS, "\n"))]
    if cell.measurements:
        blocks += ["Measured:", fence("\n".join(f"{name} {value}" for name, value in cell.measurements.items()))]
    return blocks


def _format_frame(frame: StackFrame) -> str:
    text = frame.function or "(no name)"
    if frame.file:
        text += f" at {frame.file}:{frame.line}" if frame.line else f" at {frame.file}"
    elif frame.library:
        text += f" in {frame.library}"
    if frame.package:
        text += f", from {frame.package}"
    return f"{text}\n    {frame.source}" if frame.source else text


def _format_stack(title: str, frames: Sequence[str]) -> list[str]:
    if not frames:
        return []
    return [f"{title}, innermost first:", fence(join_limited(frames, _MAX_FRAMES, "\n"))]


def _list_versions(cell: CellResult, recipe: Recipe) -> list[str]:
    """Return the packages that the recipe names, and its settings. The scripts have the whole lock."""
    spec, lock = recipe.environment, cell.lock
    lines = [f"base {spec.base or DEFAULT_BASE}"] if lock.base else []
    python = lock.installed_version("python", "python")
    if python:
        lines.append(f"Python {python}")
    for kind, requested in (("apt", spec.apt), ("conda", spec.conda), ("pip", spec.pip.named)):
        names = {canonical_name(item) for item in requested} | set(lock.built_from_source)
        versions = lock.versions_by_kind()[kind]
        for name, version in versions.items():
            if canonical_name(name) in names or len(versions) <= _MAX_PACKAGES:
                lines.append(f"{kind} {name} {version}")
    lines += [f"git {name} {commit}" for name, commit in lock.commits.items()]
    lines += [f"variable {name}={value}" for name, value in recipe.env.items()]
    lines += [f"variable {name} is not set" for name in recipe.unset_env]
    lines += [f"machine {name} {value}" for name, value in recipe.machine.items()]
    return lines


def _describe_fix(results: Results, cell: CellResult) -> list[str]:
    if not cell.fixes:
        return ["None was confirmed."]
    fix = cell.fixes[0]
    blocks = [f"{escape(describe_fix(fix.change, results))}: {code(fix.cell)} passed."]
    changes = [f"{name}: {old or 'absent'} -> {new or 'absent'}" for name, (old, new) in fix.packages.items()]
    if changes:
        blocks += ["The packages that differ:", fence(join_limited(changes, _MAX_PACKAGES, "\n"))]
    return blocks


def list_differences(results: Results, cell: CellResult, recipe: Recipe, *, docker: bool) -> list[str]:
    """Return one sentence for each thing that does not carry over."""
    spec = recipe.environment
    notes = _describe_system(results, cell, recipe, docker)
    if spec.setup or spec.dockerfile:
        notes.append("The setup commands run as written, so what they download is not pinned.")
    if cell.lock.built_from_source:
        notes.append(
            f"Built from source, with build tools that are not pinned: {', '.join(cell.lock.built_from_source)}."
        )
    if cell.outcome is Outcome.CRASH and any(each.outcome is Outcome.CRASH and not each.exit for each in cell.attempts):
        notes.append("The process that crashes is a child whose parent hides it, so run.sh exits with 0.")
    if recipe.junit or recipe.artifacts or recipe.measure:
        notes.append("Test reports, artifacts and measurements are not collected. Read the output instead.")
    if recipe.pass_env:
        notes.append(
            f"These variables come from your shell, as their values are not stored: {', '.join(recipe.pass_env)}."
        )
    if cell.unknown_keys:
        notes.append(f"Recipe keys of a newer envdoctor are left out: {', '.join(cell.unknown_keys)}.")
    return notes


def _describe_system(results: Results, cell: CellResult, recipe: Recipe, docker: bool) -> list[str]:
    if not docker:
        python = "Python came from conda-forge. run.sh uses the build that uv finds, and your system's libraries."
        return [python] if recipe.network else [python, "run.sh does not cut off the network."]
    if was_measured_locally(results, cell):
        return [
            f"It was measured without a container. The export uses {DEFAULT_BASE}, "
            "which has no compiler and may lack other programs that the machine had. If so, add them to the Dockerfile."
        ]
    if cell.lock.base_made_locally:
        return ["The base was made with mmdebstrap. The export uses Debian's own image, by its tag."]
    return (
        [] if "@" in (recipe.environment.base or "") else ["The base image is named by its tag, which may have moved."]
    )


def hide_folders(text: str, cache: Path) -> str:
    """Return a log or a stack with short names in place of the folders of the cache, the attempt and the user."""
    text = text.replace(f"{cache.absolute()}/", "/<cache>/")  # it may have spaces, which the patterns stop at
    for pattern, name in _FOLDERS.items():
        text = re.sub(pattern, name, text)
    text = text.replace("/<cache>/", "<cache>/")
    return re.sub(rf"(?<![\w.>/-]){re.escape(str(Path.home()))}/", "~/", text)
