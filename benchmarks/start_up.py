import sys
from pathlib import Path

from timing import ENVDOCTOR, Row, call, seconds


def rows() -> list[Row]:
    bare = seconds(lambda: call([sys.executable, "-c", "pass"], Path()), times=9)
    ours = seconds(lambda: call([ENVDOCTOR, "--help"], Path()), times=9)
    return [(f"`envdoctor --help`; Python alone takes {bare:.2f} s", ours, None, "0.25 s")]
