"""Fuzzes the paste reader and the verdict. With atheris: python -m tests.check.fuzz_pastes CORPUS tests/check/pastes"""

import sys

import atheris

with atheris.instrument_imports(include=["envdoctor"]):
    from envdoctor.check.data.build import build_check_data
    from envdoctor.check.readers.paste import PasteReader
    from envdoctor.check.verdict.decide import decide
    from envdoctor.util.fs import decode_text
    from tests.check.matrices import MATRICES

CHECK_DATA = [build_check_data(results) for results in MATRICES.values()]


def read_and_decide(content):
    paste = PasteReader(decode_text(content))
    for data in CHECK_DATA:
        answer = decide(data, paste.read(data, {}))
        assert answer.text
        assert answer.verdict != "ok" or any(cell.id == answer.cell and cell.outcome == "pass" for cell in data.cells)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read_and_decide)
    atheris.Fuzz()
