import pytest
from msgspec.structs import asdict, replace

from envdoctor.analysis.analyze import analyze
from envdoctor.evidence.classify import classify_run
from envdoctor.evidence.comparison import is_same_failure
from envdoctor.evidence.model import Crash, Frame, StepResult
from envdoctor.matrix.recipe import Recipe
from tests.analysis.grids import compute_changes, grid, line


def with_stacks(results):
    """A crash's signature is its only frame, and "lost" has none."""
    frames = {"lost": [], None: []}
    cells = [
        replace(cell, signal=cell.signature and "SIGSEGV", frames=frames.get(cell.signature, [cell.signature]))
        for cell in results.cells
    ]
    return replace(results, cells=cells)


def compilers(**by_level):
    axes = {"gxx": "7 8 12", "opt": "O0 O1 O2 O3"}
    return with_stacks(grid(axes, lambda gxx, opt: gxx != "7" and by_level.get(opt, "pass")))


def test_a_crash_without_a_stack_joins_the_one_that_shares_its_condition():
    results = compilers(O1="crash:lost", O2="crash:report")
    explained = analyze(results)
    [finding] = explained.findings
    assert (finding.text, finding.frames) == ("Crashes when gxx is ≥ 8 and opt is O1 or O2", ["report"])
    assert {cell.signature for cell in explained.cells} == {None, finding.signature}
    assert analyze(explained) == explained
    assert compute_changes(explained, results) == []


def test_it_stays_apart_when_it_could_be_either_of_two():
    assert len(analyze(compilers(O1="crash:a", O2="crash:lost", O3="crash:b")).findings) == 3


def test_it_stays_apart_from_a_neighbour_with_no_shared_condition():
    assert len(analyze(with_stacks(line("a:pass b:crash:report c:crash:lost"))).findings) == 2


def test_it_joins_when_chance_decides_which_cells_have_a_stack():
    lost = {("8", "O0"), ("12", "O1"), ("8", "O3")}
    axes = {"gxx": "7 8 12", "opt": "O0 O1 O2 O3"}
    results = grid(axes, lambda gxx, opt: gxx != "7" and ("crash:lost" if (gxx, opt) in lost else "crash:report"))
    assert [finding.text for finding in analyze(with_stacks(results)).findings] == ["Crashes when gxx is ≥ 8"]


CALLERS = ["tesseract::NetworkIO::Transpose", "tesseract::LSTM::Backward", "tesseract::Series::Backward", "main"]
WRITE_STRIDED = "tesseract::TransposedArray::WriteStrided"


def classify_stack(names, size, library="libtesseract.so.5"):
    frames = [Frame(names[0], library, size), *(Frame(name, "libtesseract.so.5", size) for name in names[1:])]
    step = StepResult(139, traced=True, deaths=[Crash("SIGSEGV", "lstmtraining", frames)])
    return asdict(classify_run(step, Recipe("x")))


def tesseract(old, alpha):
    axes = {"tesseract": "4.1.1 5.0.0-alpha 5.3.0", "model": "fast best"}
    results = grid(axes, lambda version, model: model == "fast" and version != "5.3.0")
    crashes = {"tesseract=4.1.1,model=fast": old, "tesseract=5.0.0-alpha,model=fast": alpha}
    return replace(results, cells=[replace(cell, **crashes.get(cell.id, {})) for cell in results.cells])


@pytest.mark.parametrize("stored", [{}, {"symbols": []}])
def test_tesseract_with_and_without_inlining_is_one_finding(stored):
    results = tesseract(classify_stack(CALLERS, 300) | stored, classify_stack([WRITE_STRIDED, *CALLERS], 120))
    explained = analyze(results)
    [finding] = explained.findings
    assert finding.when == {"tesseract": ["4.1.1", "5.0.0-alpha"], "model": ["fast"]}
    assert analyze(explained) == explained
    assert all(map(is_same_failure, results.cells, explained.cells))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (classify_stack(["tesseract::Other", *CALLERS], 300), classify_stack([WRITE_STRIDED, *CALLERS], 120)),
        (classify_stack(CALLERS, 120), classify_stack([WRITE_STRIDED, *CALLERS], 120)),
        (classify_stack(CALLERS, 300), classify_stack(["pixRead", *CALLERS], 120, "liblept.so.5")),
        (classify_stack([CALLERS[0], "Elsewhere"], 300), classify_stack([WRITE_STRIDED, *CALLERS], 120)),
    ],
    ids=["two callees", "same build", "other library", "other caller"],
)
def test_stacks_that_inlining_does_not_explain_stay_apart(one, other):
    results = tesseract(one, other)
    assert len(analyze(results).findings) == 2
    assert not is_same_failure(results.cells[0], results.cells[2])


@pytest.mark.parametrize(("line", "findings"), [(4, 1), (9, 2)])
def test_a_wild_jump_in_python_joins_the_crash_at_the_same_line(line, findings):
    native = classify_stack(CALLERS, 300) | {"python_frames": ["fit (lib/a.py:70)", "<module> (repro.py:4)"]}
    lost = native | {"frames": [], "symbols": [], "signature": "lost"}
    lost["python_frames"] = ["fit (lib/a.py:75)", f"<module> (repro.py:{line})"]
    assert len(analyze(tesseract(native, lost)).findings) == findings


def test_two_bugs_that_both_lose_their_stacks_stay_two():
    axes = {"bug": "a b none", "opt": "O0 O2"}
    results = grid(axes, lambda bug, opt: bug != "none" and ("crash:lost" if opt == "O2" else f"crash:{bug}"))
    assert [finding.when for finding in analyze(with_stacks(results)).findings] == [{"bug": ["a"]}, {"bug": ["b"]}]
