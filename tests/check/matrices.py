"""Results made up for these tests, in the shape of real bugs. They are fixtures, not measurements."""

from itertools import product

from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.matrix.model import AxisTarget, Expectation, Probe, cell_id
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe, Requirements
from envdoctor.outcome import Outcome
from envdoctor.results.model import AxisInfo, CellResult, Host, Lock, Results, ValueInfo

WHEN = "2026-01-05T02:00:00Z"
SOFT_UNICODE = "ImportError: cannot import name 'soft_unicode' from 'markupsafe' (/env/markupsafe/__init__.py)"


def made_up(name, axes, cell, info=None, **fields):
    """`cell` takes one value for each axis, and gives that cell's fields, or None to leave it unmeasured."""
    cells = []
    for row in product(*axes.values()):
        if (own := cell(*row)) is not None:
            values = dict(zip(axes, row, strict=True))
            cells.append(CellResult(cell_id(values), values, WHEN, **{"outcome": Outcome.PASS, **own}))
    host = Host("linux", "x86_64")
    return analyze(Results(name=name, started=WHEN, host=host, axes=axes, axis_info=info or {}, cells=cells, **fields))


def of(kind, name, values, **fields):
    return AxisInfo(values={value: ValueInfo(AxisTarget(kind, name)) for value in values}, **fields)


def failure(summary="Exit 1", **fields):
    return {"outcome": Outcome.FAIL, "summary": summary, "signature": summary[:12], **fields}


def crash(*frames, **fields):
    return failure(f"It died of SIGSEGV in {frames[0]}", outcome=Outcome.CRASH, frames=list(frames), **fields)


def jinja2(python="3.9.23"):
    axes = {"jinja2": ["2.10.3", "2.11.3", "3.0.3"], "markupsafe": ["1.1.1", "2.0.1", "2.1.0", "2.1.5"]}

    def cell(jinja2, markupsafe):
        lock = Lock(conda={"python": python}, pip={"jinja2": jinja2, "markupsafe": markupsafe})
        if (jinja2, markupsafe) == ("3.0.3", "1.1.1"):
            return {"outcome": Outcome.UNINSTALLABLE}
        return failure(SOFT_UNICODE, lock=lock) if jinja2 < "3" and markupsafe >= "2.1" else {"lock": lock}

    return made_up("jinja2", axes, cell, {axis: of("pip", axis, values) for axis, values in axes.items()})


def tesseract():
    marks = {
        "system": "/usr/share/tesseract-ocr",
        "tessdata": r"tesseract-ocr/tessdata\b",
        "tessdata_fast": "tessdata_fast",
        "tessdata_best": "tessdata_best",
        "none": "from scratch",
    }
    info = {
        "tesseract": AxisInfo(probe=Probe("tesseract --version", r"tesseract (\S+)")),
        "model": AxisInfo(values={value: ValueInfo(recognize=(mark,)) for value, mark in marks.items()}),
    }

    def cell(tesseract, model):
        if model in ("tessdata_best", "none"):
            return {}
        if tesseract == "4.1.1":
            return crash("tesseract::NetworkIO::Transpose", "tesseract::LSTM::Backward", "main", expectation=0)
        return failure("Error, start.lstm is an integer (fast) model, cannot continue training")

    known = Expectation(
        (Outcome.CRASH,),
        note="These models hold integer weights.",
        fix="Fine-tune from tessdata_best.",
        link="https://example.org/Fine-tune",
    )
    axes = {"tesseract": ["4.1.1", "5.3.0", "5.5.0"], "model": list(marks)}
    return made_up("tesseract", axes, cell, info, expectations=[known])


def tensorflow():
    nightly = "2.22.0.dev20260905"
    axes = {"tensorflow": ["1.13.1", "1.14.0", "1.15.5", nightly], "python": ["3.6", "3.7"], "gxx": ["7.3", "9.5"]}
    releases = of("pip", "tensorflow", axes["tensorflow"]).values
    info = {
        "tensorflow": AxisInfo(values=releases | {nightly: ValueInfo(AxisTarget("pip", "tf-nightly-cpu"), "nightly")}),
        "python": of("python", "python", axes["python"]),
        "gxx": of("conda", "gxx_linux-64", axes["gxx"]),
    }

    def cell(tensorflow, python, gxx):
        lock = Lock(conda={"python": f"{python}.15", "gxx_linux-64": f"{gxx}.0"})
        if (tensorflow, python) != ("1.14.0", "3.6"):
            return {"lock": lock}
        frames = ("{lambda}::_FUN", "tensorflow::InferenceContext::Run", "tensorflow::ShapeRefiner::RunShapeFn")
        return crash(*frames, lock=lock, expectation=0)

    known = Expectation((Outcome.CRASH,), note="That wheel was built with g++ 4.8, whose std::function differs.")
    return made_up("tensorflow", axes, cell, info, expectations=[known])


def bob():
    axes = {"bob": ["2.1.2", "2.1.4"], "state": ["healthy", "nan_mean", "nan_data"]}

    def cell(bob, state):
        if state == "healthy":
            return {}
        if bob == "2.1.2":
            return failure("RuntimeError: logadd: minusdif is nan", expectation=0)
        return crash("PyBobLearnEMMLGMMTrainer_e_step", expectation=0)

    known = Expectation(recognize=(r"bob::math::Log::logAdd",), note="A NaN makes logAdd throw.")
    return made_up("bob", axes, cell, {"bob": of("pip", "bob-learn-em", axes["bob"])}, expectations=[known])


def protobuf():
    axes = {"protobuf": ["3.20.3", "4.21.1"], "impl": ["none", "python"]}
    info = {"protobuf": of("pip", "protobuf", axes["protobuf"]), "impl": of("env", "PB_IMPL", axes["impl"])}
    return made_up("protobuf", axes, lambda *row: failure() if row == ("4.21.1", "none") else {}, info)


def flask():
    werkzeug = {"2022-09-01": "2.2.2", "2023-09-29": "2.3.7", "2023-09-30": "3.0.0"}
    recipe = Recipe("true", EnvironmentSpec(pip=Requirements(("Flask==2.2.2",))))

    def cell(day):
        own = {"lock": Lock(pip={"flask": "2.2.2", "werkzeug": werkzeug[day], "setuptools": "70"}), "recipe": recipe}
        return failure(**own) if day == "2023-09-30" else own

    return made_up("flask", {"as_of": list(werkzeug)}, cell, {"as_of": AxisInfo(order="time")})


def edges():
    """One axis, with every kind of value and cell that tempts a wrong "ok"."""
    cells = {
        "none": {},
        "1.0": {"outcome": Outcome.UNAVAILABLE},
        "1.1": {"outdated": True},
        "1.2": failure(flaky=True),
        "1.3": {"outcome": Outcome.ERROR},
        "1.4": None,
        "2.1": {"lock": Lock(pip={"lib": "2.1.0"})},
        "latest": {"lock": Lock(pip={"lib": "3.4.5"})},
    }
    return made_up("edges", {"lib": list(cells)}, cells.get, {"lib": of("pip", "lib", cells)})


def gaps():
    axes = {"tool": ["1.0.0", "2.0.0", "3.0.0"], "mode": ["a", "b"]}

    def cell(tool, mode):
        return {} if tool == "3.0.0" else failure() if mode == "a" else None

    return made_up("gaps", axes, cell, excluded=[{"tool": ["2.0.0"], "mode": ["b"]}])


def apt():
    axes = {"libfoo": ["1.2-1", "1.2-3", "1:0.9-1"]}
    info = {"libfoo": replace(of("apt", "libfoo1", axes["libfoo"]), order="debian")}
    return made_up("apt", axes, lambda version: failure() if version == "1.2-1" else {}, info)


def runtimes():
    axes = {"java": ["11", "17"], "node": ["18", "20"]}
    info = {"java": of("conda", "openjdk", axes["java"]), "node": of("conda", "nodejs", axes["node"])}

    def cell(java, node):
        return {"lock": Lock(conda={"openjdk": f"{java}.0.9", "nodejs": f"{node}.1.0"})}

    return made_up("runtimes", axes, cell, info)


def shm():
    axes = {"shm": ["64M", "256M"]}
    bus_error = crash("[libc.so.6]", signal="SIGBUS", python_frames=["fill (repro.py:9)"])
    info = {"shm": of("machine", "shm", axes["shm"], order="size")}
    return made_up("shm", axes, lambda size: bus_error if size == "64M" else {}, info)


_MAKERS = (jinja2, tesseract, tensorflow, bob, protobuf, flask, edges, gaps, apt, runtimes, shm)
MATRICES = {make.__name__: make() for make in _MAKERS}
