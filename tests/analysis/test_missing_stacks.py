from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.analysis.changes import compute_changes
from tests.analysis.grids import grid, line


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
