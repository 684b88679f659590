"""A failed install is summed up by the build's own error. The logs are those of real installs."""

from pathlib import Path

import pytest

from envdoctor.evidence.classify import classify_build, classify_output
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe

CYTHON = "AttributeError: 'build_ext' object has no attribute 'cython_sources'"
NO_GCC = "error: [Errno 2] No such file or directory: 'gcc'"
NO_HEADER = "device_api.c:9:10: fatal error: portaudio.h: No such file or directory"
NO_RELEASE = "ERROR: Could not find a version that satisfies the requirement "
SUMMARIES = {
    **dict.fromkeys(["pip-pyyaml541", "pip26-pyyaml60", "uv-pyyaml541", "uv-sync-pyyaml60"], CYTHON),
    **dict.fromkeys(["pip-nogcc", "uv-nogcc", "uv04-nogcc"], NO_GCC),
    **dict.fromkeys(["pip-header", "uv-header", "uv09-pyaudio"], NO_HEADER),
    "pip18-header": "_portaudiomodule.c:29:10: fatal error: portaudio.h: No such file or directory",
    "pip-nowheel": NO_RELEASE + "tensorflow==2.10.0",
    "pip-ignored": NO_RELEASE + "numpy==1.21.99",
    "pip26-nested": NO_RELEASE + "numpy==1.17.3",
    "uv-nowheel": "Because tensorflow==2.10.0 has no wheels with a matching Python ABI tag",
    "uv-sync-nowheel": "error: Distribution `tensorflow-io-gcs-filesystem==0.31.0",
    "pip-conflict": "The conflict is caused by: The user requested urllib3==1.20; requests 2.31.0 depends on urllib3<3",
    "pip-verbose": "error in anyjson setup command: use_2to3 is invalid.",
    "pip-ascii": "Exception: Can not find valid pkg-config name.",
    "pip-rust": "error: can't find Rust compiler",
    "pip-pgconfig": "Error: pg_config executable not found.",
    "pip-sklearn": "The 'sklearn' PyPI package is deprecated, use 'scikit-learn'",
    "pip26-numpy": "ModuleNotFoundError: No module named 'distutils'",
    "uv-meson": "../meson.build:1:0: ERROR: Unknown compiler(s)",
}
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    run()\n'


def read_log(name):
    return (Path(__file__).parent / f"samples/installs/{name}.txt").read_text()


def classify(log):
    return classify_output(StepResult(1, output=log, stderr=log))


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_builds_own_error(name):
    log = read_log(name)
    assert classify(log).summary.startswith(SUMMARIES[name])
    assert classify_build(StepResult(1, output=log), Recipe("x")).summary.startswith(SUMMARIES[name])


def test_one_error_has_one_signature_with_any_installer():
    pairs = {(summary, classify(read_log(name)).signature) for name, summary in SUMMARIES.items()}
    assert len(pairs) == len(set(SUMMARIES.values()))
    assert len({signature for _, signature in pairs}) == len(pairs) - 1  # portaudio.h is missing in two files


@pytest.mark.parametrize("name", ["pip-header", "pip-nowheel", "uv-pyyaml541"])
@pytest.mark.parametrize(
    ("later", "summary"),
    [
        (TRACEBACK + "KeyError: 'lamp'", "KeyError: 'lamp'"),
        ("cat: lamp: No such file or directory", "cat: lamp: No such file or directory"),
        (TRACEBACK + "subprocess.CalledProcessError: Command 'pip' returned non-zero exit status 1.", None),
        ("make: *** [Makefile:2: install] Error 1\nThe install failed.", None),
    ],
)
def test_a_later_error_counts_unless_it_only_follows_from_the_install(name, later, summary):
    assert classify(read_log(name) + later).summary.startswith(summary or SUMMARIES[name])
