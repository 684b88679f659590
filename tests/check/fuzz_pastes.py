"""Fuzzes the paste reader and the judge. With atheris: python -m tests.check.fuzz_pastes CORPUS tests/doctor/pastes"""

import sys

import atheris

with atheris.instrument_imports(include=["envdoctor"]):
    from envdoctor.check.data.build import build_check_data
    from envdoctor.check.readers.paste import PasteReader
    from envdoctor.check.verdict.decide import decide
    from envdoctor.util.fs import decode_text
    from tests.check.matrices import MATRICES

GUIDES = [build_check_data(results) for results in MATRICES.values()]


def read_and_judge(data):
    paste = PasteReader(decode_text(data))
    for guide in GUIDES:
        answer = decide(guide, paste.read(guide))
        assert answer.text
        assert answer.verdict != "ok" or any(cell.id == answer.cell and cell.outcome == "pass" for cell in guide.cells)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read_and_judge)
    atheris.Fuzz()
