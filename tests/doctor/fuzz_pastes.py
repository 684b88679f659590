"""Fuzzes the paste reader and the judge. With atheris: python -m tests.doctor.fuzz_pastes CORPUS tests/doctor/pastes"""

import sys

import atheris

with atheris.instrument_imports(include=["envdoctor"]):
    from envdoctor.disk import text_of
    from envdoctor.doctor.paste import Paste
    from envdoctor.doctor.verdict import judge
    from envdoctor.report.doctor_guide import guide_of
    from tests.doctor.matrices import MATRICES

GUIDES = [guide_of(results) for results in MATRICES.values()]


def read_and_judge(data):
    paste = Paste(text_of(data))
    for guide in GUIDES:
        answer = judge(guide, paste.read(guide))
        assert answer.text
        assert answer.verdict != "ok" or any(cell.id == answer.cell and cell.outcome == "pass" for cell in guide.cells)


if __name__ == "__main__":
    atheris.Setup(sys.argv, read_and_judge)
    atheris.Fuzz()
