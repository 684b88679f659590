import pytest

from envdoctor.errors import BuildFailed, Unavailable, Uninstallable
from envdoctor.evidence.classify import classify_build, classify_run, classify_setup_error, combine_attempts
from envdoctor.evidence.model import Classification, Crash, Frame, StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from tests.evidence.programs import classify_script, run_script
from tests.support.command import stretch

FILES = {"crash.py": "import ctypes\nctypes.string_at(0)", "Makefile": "all:\n\t@python crash.py"}


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("script", ["python crash.py", "python crash.py || true; true", "make"])
def test_a_crash_shows_through_its_launcher(script, trace):
    found = classify_script(script, FILES, trace=trace)
    assert (found.outcome, found.signal) == ("crash", "SIGSEGV")
    assert found.python_frames[-1] == "<module> (crash.py:2)"


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize("script", ["exit 139", "echo Segmentation fault >&2; exit 139"])
def test_an_exit_code_is_no_crash(script, trace):
    assert classify_script(script, trace=trace).outcome == "fail"


@pytest.mark.parametrize("trace", [True, False])
def test_a_program_that_is_meant_to_die(trace):
    assert (
        classify_script("python crash.py || true; true", FILES, trace=trace, ignore_crashes=("python",)).outcome
        == "pass"
    )
    assert (
        classify_script("python crash.py || exit 2", FILES, trace=trace, ignore_crashes=("python",)).outcome == "fail"
    )


@pytest.mark.parametrize(
    ("report", "signal", "program"),
    [
        ("/bin/bash: line 1: 81234 Abort trap: 6           ./lamp --on", "SIGABRT", "lamp"),
        ("my run.sh: line 3:  4242 Segmentation fault: 11  (core dumped) A=1 python a.py", "SIGSEGV", "python"),
        ("run.sh: line 3:  4242 Trace/BPT trap: 5       ./lamp", "SIGTRAP", "lamp"),
        ("make: *** [test] Bus error: 10", "SIGBUS", None),
    ],
)
def test_the_crashes_that_a_mac_reports(report, signal, program):
    found = classify_run(StepResult(1, output=report), Recipe("x"))
    assert (found.outcome, found.signal, found.process) == ("crash", signal, program)


@pytest.mark.parametrize(
    ("program", "said", "place"),
    [
        ("qemu-x86_64", "", "<module> (repro.py:1)"),
        ("qemu-x86_64", "qemu-x86_64: QEMU internal SIGILL {code=ILLOPN}", "qemu_event_wait"),
        ("qemu-img", "", "qemu_event_wait"),
    ],
)
def test_an_emulators_stack_counts_only_for_its_own_crash(program, said, place):
    # qemu does not always say that it passes a signal on.
    output = f'{said}\nCurrent thread 0x40 (most recent call first):\n  File "repro.py", line 1 in <module>'
    crash = Crash("SIGILL", program, [Frame("qemu_event_wait", f"/usr/bin/{program}")])
    found = classify_run(StepResult(132, output=output, traced=True, deaths=[crash]), Recipe("x"))
    assert found.summary == f"{program} died of SIGILL in {place}"


@pytest.mark.parametrize(
    ("source", "programs"),
    [
        ("threading.Thread(target=ctypes.string_at, args=(0,)).start()", ["python"]),
        ("signal.signal(11, lambda *_: None); signal.raise_signal(11)", []),
    ],
)
def test_a_kernel_that_does_not_show_signal_handlers(source, programs):
    """gVisor has no SigCgt in /proc/PID/status."""
    patch = "from envdoctor.supervisor import libc; read = libc.read; libc.read = lambda p: read(p).replace('Sig', '')"
    step = run_script(f"python -S -c 'import ctypes, signal, threading; {source}'", before=patch)
    assert [crash.program for crash in step.deaths] == programs


def test_a_timeout_outranks_a_crash_and_mentions_it():
    seconds = stretch(1)
    found = classify_script("bash -c 'kill -SEGV $$' || sleep 600", timeout=seconds)
    assert (found.outcome, found.signal) == ("timeout", None)
    assert found.summary.startswith(f"Still running after {seconds} s; earlier, bash died of SIGSEGV")


def test_output_must_match():
    assert classify_script("echo ok", output="^ok$").outcome == "pass"
    assert classify_script("echo no", output="^ok$").summary == "The output does not match ^ok$ (it printed: no)"


def test_sigpipe_gets_a_hint():
    found = classify_script("yes | head -1")
    assert found.outcome == "fail"
    assert "SIGPIPE" in found.summary


@pytest.mark.parametrize(
    ("step", "memory", "run", "build"),
    [
        (StepResult(137, oom_killed=True), 1 << 29, "oom", "build-failed"),
        (StepResult(137, oom_killed=True), None, "error", "error"),
        (StepResult(137), 1 << 29, "fail", "build-failed"),
        (StepResult(137, timed_out=True), None, "timeout", "build-failed"),
        (StepResult(1, free_bytes=4096), None, "error", "error"),
        (StepResult(0, free_bytes=4096), None, "pass", "pass"),
        (StepResult(1, output="No space left on device", free_bytes=1 << 24), None, "error", "error"),
        (StepResult(1, output="/dev/full: No space left on device"), None, "fail", "build-failed"),
    ],
)
def test_the_machine_is_not_mistaken_for_the_repro(step, memory, run, build):
    recipe = Recipe("x", memory=memory)
    assert (classify_run(step, recipe).outcome, classify_build(step, recipe).outcome) == (run, build)


def test_a_build_that_crashes_has_failed_unless_it_carries_on():
    found = classify_build(run_script("make", FILES), Recipe("x"))
    assert (found.outcome, found.signal) == ("build-failed", None)
    assert found.summary.startswith("python died of SIGSEGV")
    assert classify_build(run_script("make || true", FILES), Recipe("x")).outcome == "pass"


def test_a_compile_error_is_one_failure_in_any_file_and_locale():
    def built(name, source, locale="C"):
        return classify_build(run_script(f"LC_ALL={locale} g++ -c {name}", {name: source}), Recipe("x")).signature

    assert built("a.cpp", "int x = lamp;") == built("sub/b.cpp", "\n\nint y = lamp;", "C.UTF-8")
    assert built("a.cpp", "int x = lamp;") != built("a.cpp", "int x = bulb;")
    assert built("a.cpp", "#include <x/lamp.h>") != built("a.cpp", "#include <x/bulb.h>")


def test_setup_errors():
    assert classify_setup_error(Unavailable("The index\nanswered 503")) == Classification(
        "unavailable", "The index answered 503"
    )
    assert (
        classify_setup_error(Uninstallable("no lamp")).signature
        != classify_setup_error(Uninstallable("no bulb")).signature
    )
    one, other = (BuildFailed(f"{name} failed", f"/{name}/a.c:1:2: error: no lamp") for name in ("p", "q"))
    assert classify_setup_error(one).signature == classify_setup_error(other).signature


@pytest.mark.parametrize(
    ("outcomes", "worst", "flaky"),
    [
        ("pass pass", "pass", False),
        ("pass fail", "fail", True),
        ("fail timeout", "timeout", True),
        ("timeout crash fail", "crash", True),
        ("crash oom", "oom", True),
        ("fail error", "fail", False),
        ("error", "error", False),
    ],
)
def test_attempts_combine_to_the_worst(outcomes, worst, flaky):
    combined, differ = combine_attempts([Classification(Outcome(outcome)) for outcome in outcomes.split()])
    assert (combined.outcome, differ) == (worst, flaky)


def test_the_most_frequent_signal_stands_for_all():
    attempts = [Classification(Outcome.CRASH, signal=signal) for signal in ("SIGBUS", "SIGSEGV", "SIGSEGV")]
    assert combine_attempts(attempts) == (attempts[1], False)


@pytest.mark.parametrize(
    ("message", "offline", "hinted"),
    [
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", True, True),
        ("curl: (6) Could not resolve host: " + "lamp." * 80, True, True),
        ("curl: (6) Could not resolve host: lamp", False, False),
        ("curl: (7) Failed to connect to localhost port 80: Connection refused", True, False),
    ],
)
def test_a_failure_to_connect_says_who_cut_the_network(message, offline, hinted):
    found = classify_run(StepResult(1, output=message, offline=offline), Recipe("x"))
    assert ("envdoctor cut off the network" in found.summary) is hinted


@pytest.mark.parametrize(
    ("script", "hinted"), [("./a.py", True), ("python a.py", False), ("bash a.sh", True), ("bash b.sh", True)]
)
def test_crlf_gets_a_hint_where_it_can_be_the_cause(script, hinted):
    files = {
        "a.py": "#!/bin/python\r\nexit(1)\r\n",
        "a.sh": "if :; then\r\n:\r\nfi\r\n\r\n",
        "b.sh": ". ./c",
        "c": "ls\r\n",
    }
    assert ("CRLF" in classify_script(f"chmod +x a.py; {script}", files).summary) is hinted
