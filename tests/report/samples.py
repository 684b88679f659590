"""Made-up results, explained and compared by the real analysis, and stored as a run stores them."""

from datetime import timedelta
from itertools import product

from msgspec import structs

from envdoctor.analysis.analyze import analyze
from envdoctor.matrix.model import AxisTarget, Expectation, cell_id
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.results.document import encode, read_results
from envdoctor.results.model import Attempt, AxisInfo, CellResult, Host, InconclusiveRun, Lock, Results, ValueInfo
from envdoctor.util import clock
from envdoctor.util.fs import atomic_write, content_hash
from tests.analysis.grids import compute_changes

NOW = clock.now()
CRASH = {
    "outcome": "crash",
    "signal": "SIGSEGV",
    "summary": "lstmtraining died of SIGSEGV in tesseract::NetworkIO::Transpose",
    "frames": ["tesseract::NetworkIO::Transpose", "tesseract::LSTM::Backward", "tesseract::Series::Backward"],
}
IMPORT_ERROR = {"outcome": "fail", "summary": "ImportError: cannot import name 'soft_unicode' from 'markupsafe'"}


def days_ago(days):
    return clock.format_timestamp(NOW - timedelta(days=days))


def log_name(summary):
    return f"logs/{content_hash(summary)}.txt"


def cell(values, outcome="pass", *, at=None, **fields):
    outcome = Outcome(outcome)
    summary = fields.get("summary", "")
    usual = {
        "id": cell_id(values),
        "expected": outcome is Outcome.PASS,
        "signature": content_hash(outcome, summary) if outcome.failure else None,
        "attempts": [Attempt(outcome, int(outcome is not Outcome.PASS), 1.25, log_name(summary))],
        "recipe": Recipe("make"),
        "platform": "linux/amd64",
    }
    return CellResult(values=values, measured=at or days_ago(0), outcome=outcome, **usual | fields)


def matrix(axes, rule=lambda **values: {}, *, at=None, extra=(), **fields):
    """`rule` gives each cell's fields, or None to leave it out."""
    at = at or days_ago(0)
    rows = [dict(zip(axes, row, strict=True)) for row in product(*axes.values())]
    cells = [cell(row, **{"at": at} | found) for row in rows if (found := rule(**row)) is not None]
    usual = {"name": "sample", "source": "sample.yaml", "finished": at, "host": Host("linux", "x86_64", engine="local")}
    return analyze(Results(started=at, axes=axes, cells=[*cells, *extra], **usual | fields))


def store(root, results, logs=None):
    """Store a finished run, with its changes since the one before."""
    folder = root / results.name
    before = read_results(folder) if (folder / "results.json").exists() else None
    results = structs.replace(results, changes=compute_changes(before, results))
    for summary in {cell.summary for cell in results.cells}:
        atomic_write(folder / log_name(summary), (logs or {}).get(summary, f"starting\n{summary}\n"))
    atomic_write(folder / "results.json", encode(results))
    atomic_write(folder / "runs" / f"{results.started.replace('-', '').replace(':', '')}.json", encode(results))
    return results


def packages(axes, group=None):
    return {
        name: AxisInfo(values={value: ValueInfo(AxisTarget("pip", name), group) for value in values})
        for name, values in axes.items()
    }


def tesseract(**fields):
    def rule(tesseract, model):
        if model in ("tessdata_best", "none"):
            return {}
        if tesseract == "4.1.1":
            return CRASH | {"expected": True, "expectation": 0}
        return {"outcome": "fail", "summary": "Error, eng.lstm is an integer (fast) model", "expected": True}

    foreseen = Expectation(
        (Outcome.CRASH,),
        note="These models hold integer weights, which cannot be trained further.",
        fix="Start from the tessdata_best model of your language.",
        link="https://example.org/269",
    )
    axes = {
        "tesseract": ["4.1.1", "5.3.0", "5.5.0"],
        "model": ["system", "tessdata", "tessdata_fast", "tessdata_best", "none"],
    }
    usual = {"name": "tesseract", "title": "Training from a start model", "expectations": [foreseen]}
    return matrix(axes, rule, **usual | fields)


def jinja():
    def rule(jinja2, markupsafe):
        lock = {"lock": Lock(pip={"jinja2": jinja2, "markupsafe": markupsafe})}
        return lock | (IMPORT_ERROR if (jinja2, markupsafe) == ("2.11.3", "2.1.0") else {})

    axes = {"jinja2": ["2.11.3", "3.0.3"], "markupsafe": ["2.0.1", "2.1.0"]}
    return matrix(axes, rule, name="jinja", axis_info=packages(axes))


def every_state():
    lapse = InconclusiveRun(Outcome.UNAVAILABLE, "the index answered 503", days_ago(0))
    states = {
        "a1": {},
        "a2": CRASH | {"flaky": True},
        "a3": {"outcome": "uninstallable", "summary": "No solution found", "expected": True},
        "b1": {"outcome": "unavailable", "summary": "the registry cannot be reached"},
        "b2": {"lapse": lapse},
        "b3": IMPORT_ERROR | {"outdated": True},
        "c1": {"outcome": "error", "summary": "the disk is full"},
        "d1": {"expected": False, "expectation": 0},
    }
    return matrix(
        {"lib": ["a", "b", "c", "d"], "tool": ["1", "2", "3"]},
        lambda lib, tool: states.get(lib + tool),
        name="states",
        excluded=[{"lib": ["c"], "tool": ["2"]}],
        pending=["lib=c,tool=3"],
        expectations=[Expectation((Outcome.CRASH,))],
        extra=[cell({"lib": "z", "flavour": "odd"})],
    )


def four_axes():
    axes = {
        "python": ["3.10", "3.11", "3.12"],
        "numpy": ["1.24", "1.26", "2.0", "2.1"],
        "blas": ["openblas", "mkl"],
        "threads": ["1", "8"],
    }

    def rule(python, numpy, blas, threads):
        if (python, numpy) == ("3.12", "1.24"):
            return None
        return CRASH if numpy >= "2" and blas == "mkl" and threads == "8" else {}

    return matrix(axes, rule, name="four", excluded=[{"python": ["3.12"], "numpy": ["1.24"]}])


def night(number, *, nights=6, broken=(3, 4)):
    """Each night a new nightly appears, and the two newest are tested on two Pythons."""
    axes = {"widget": [f"1.0.dev{number - 1}", f"1.0.dev{number}"], "python": ["3.11", "3.12"]}

    def rule(widget, python):
        lock = {"lock": Lock(pip={"widget": widget})}
        return lock | (IMPORT_ERROR if int(widget.removeprefix("1.0.dev")) in broken else {})

    info = packages({"widget": axes["widget"]}, group="nightly")
    return matrix(axes, rule, name="nightly", at=days_ago(nights - number), axis_info=info)


MARKUP = "</script><!--<img src=x onerror=alert(1)> \"'&amp; | `*_[a](b)_*` @someone"


def full_of_markup(word=MARKUP):
    """Every text that a matrix, a repro or a results file controls holds `word`."""
    axes = {f"x{word}": [f"1{word}", f"2{word}"], "__proto__": ["constructor", f"3{word}"]}

    def rule(**values):
        if values[f"x{word}"].startswith("2"):
            return {"lock": Lock(word, pip={word: "2"})}
        texts = {"summary": word, "signal": word, "frames": [word], "python_frames": [word], "caveats": [word]}
        return CRASH | texts | {"lock": Lock(word, pip={word: "1"}), "expected": True, "expectation": 0}

    return matrix(
        axes,
        rule,
        name="a <b> & #c?",
        title=word,
        description=word,
        source=word,
        links=["javascript:alert(1)", 'https://example.org/"onclick="alert(1)'],
        expectations=[Expectation(note=word, fix=word, link="javascript:alert(2)")],
        host=Host(word, word, engine=word),
        extra=[cell({word: word}, "uninstallable", summary=word)],
    )


def all_passing(results, *, at):
    cells = [cell(each.values, at=at) for each in results.cells]
    return analyze(structs.replace(results, cells=cells, started=at, finished=at))
