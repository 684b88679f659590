"""Lines, inlined functions and packages in the stacks of real programs."""

import shutil
import subprocess

import pytest
from msgspec.structs import replace

from envdoctor.evidence.old_results import read_error
from envdoctor.evidence.stacks.rust_names import demangle_rust
from tests.evidence.programs import classify_script, needs_stacks

C = """
static inline __attribute__((always_inline)) int read_value(volatile int *value) {
  return *value;
}
int *volatile nothing;
int main(void) {
  return read_value(nothing) + 1;
}
"""
JAVA = """
public class App {
    static void parse() { Integer.parseInt("x"); }
    static void open() { String name = null; name.length(); }
    public static void main(String[] args) {
        try { if (args[0].equals("parse")) parse(); else open(); }
        catch (RuntimeException error) { throw new IllegalStateException("could not start", error); }
    }
}
"""
NODE = """
const load = (config) => config.server.port;
const mode = process.argv[2];
if (mode == "throw") throw new Error("no port given");
if (mode == "cause") try { load({}); } catch (cause) { throw new Error("could not start", { cause }); }
if (mode == "recovers") { console.error(new Error("retrying")); console.error("fatal: no disk"); process.exit(1); }
if (mode == "heap") for (const all = []; ; ) all.push(new Array(1e5).fill(1));
"""
RUST = """
fn port(value: Option<u8>) -> u8 { value.unwrap() }
fn host(value: Option<u8>) -> u8 { value.unwrap() }
fn main() { if std::env::args().count() > 1 { port(None) } else { host(None) }; }
"""
GO = """package main
import "os"
func get(port *int) int { return *port }
func set(port *int) { *port = 1 }
func main() { if len(os.Args) > 1 { println(get(nil)) } else { set(nil) } }
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@needs_stacks
def test_a_crash_has_its_lines_and_inlined_functions():
    found = classify_script("cc -g -O2 src/p.c -o p; ./p", {"src/p.c": C})
    assert [(frame.function, frame.file, frame.line, frame.source, frame.inlined) for frame in found.stack[:2]] == [
        ("read_value", "src/p.c", 3, "return *value;", True),
        ("main", "src/p.c", 7, "return read_value(nothing) + 1;", False),
    ]
    assert found.signature == classify_script("cc -O2 p.c -o p; ./p", {"p.c": C}).signature


@needs_stacks
def test_an_instruction_of_several_lines_has_the_one_that_gdb_shows():
    source = """int *volatile q;
    static int get(int *p) {
      return *p;
    }
    int main(void) {
      __builtin_printf("%d", get(q) + 1);
    }"""
    found = classify_script("cc -g -O2 p.c -o p; ./p", {"p.c": source})
    assert (found.stack[0].line, found.stack[0].source) == (3, "return *p;")


@needs_stacks
@needs("dpkg-query")
def test_a_stripped_library_has_its_package():
    # By its path, since a Python from conda has a libz of its own.
    files = subprocess.check_output(["dpkg-query", "-L", "zlib1g"], text=True).split()
    library = next(file for file in files if file.endswith("/libz.so.1"))
    found = classify_script("python z.py", {"z.py": f"import ctypes\nctypes.CDLL({library!r}).crc32(0, 8, 100)"})
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}\n", "zlib1g"], text=True).split()[0]
    assert found.stack[0].package == f"zlib1g {version} (apt)"
    assert found.python_stack[0].source.startswith("ctypes.CDLL")


def test_a_missing_library_has_its_package():
    error = "./p: error while loading shared libraries: {}: cannot open shared object file: No such file or directory"
    found = classify_script(f"echo '{error.format('libGL.so.1')}'; exit 127")
    assert found.summary.endswith("(it is in Debian's libgl1 and in conda-forge's libgl)")
    assert found.error.message == read_error(replace(found, error=None)).message == error.format("libGL.so.1")
    assert classify_script(f"echo '{error.format('libGL.so.2')}'; exit 127").summary == error.format("libGL.so.2")


@needs("javac")
def test_java_is_identified_by_its_last_cause(tmp_path):
    (tmp_path / "App.java").write_text(JAVA)
    subprocess.run(["javac", "App.java"], cwd=tmp_path, check=True)
    parse, opened = (classify_script(f"java -cp {tmp_path} App {mode}", {"App.java": JAVA}) for mode in ("parse", "x"))
    assert parse.summary == 'java.lang.NumberFormatException: For input string: "x"'
    assert parse.exceptions == ["java.lang.IllegalStateException: could not start", parse.summary]
    assert parse.frames == ["App.parse", "App.main"]
    assert opened.stack[0].source.startswith("static void open()")
    assert parse.signature != opened.signature


@needs("node")
@pytest.mark.parametrize(
    ("mode", "summary"),
    [
        ("throw", "Error: no port given"),
        ("cause", "TypeError: Cannot read properties of undefined (reading 'port')"),
        ("recovers", "fatal: no disk"),
        ("heap", ": JavaScript heap out of memory"),
    ],
)
def test_node_is_summarized_by_its_error(mode, summary):
    script = f"{shutil.which('node')} --max-old-space-size=20 app.js {mode}"
    assert classify_script(script, {"app.js": NODE}).summary.endswith(summary)


@pytest.mark.parametrize(
    ("file", "source", "build", "summary"),
    [
        pytest.param(
            "app.rs", RUST, "rustc app.rs", "panicked at app.rs:2: called `Option::unwrap()`", marks=needs("rustc")
        ),
        pytest.param(
            "app.go", GO, "go build app.go", "dereference in main.get (app.go:3)", marks=[needs("go"), pytest.mark.slow]
        ),
    ],
    ids=["rust", "go"],
)
def test_panics_in_two_places_are_two_failures(tmp_path, file, source, build, summary):
    (tmp_path / file).write_text(source)
    subprocess.run(build.split(), cwd=tmp_path, check=True)
    first, second = classify_script(f"{tmp_path}/app x"), classify_script(f"{tmp_path}/app")
    assert summary in first.summary
    assert first.signature != second.signature


@needs_stacks
@pytest.mark.slow
@needs("qemu-x86_64-static")
def test_a_crash_under_an_emulator_is_placed_by_its_python_frame():
    script = f'{shutil.which("qemu-x86_64-static")} "$(command -v python)" -S z.py'
    found = classify_script(script, {"z.py": "import faulthandler\nfaulthandler._read_null()"})
    assert found.summary == "qemu-x86_64-static died of SIGSEGV in <module> (z.py:2)"


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("_RNvXse_NtNtCsgEmfK2I1SDS_4core3fmt3numhNtB7_8LowerHex3fmt", "<u8 as core::fmt::LowerHex>::fmt"),
        (
            "_RNvXsb_NtCsgEmfK2I1SDS_4core3fmtNtB5_9FormatterNtB5_5Write9write_str",
            "<core::fmt::Formatter as core::fmt::Write>::write_str",
        ),
        ("app::Config$LT$T$GT$::port::hf495d29f7a856c78", "app::Config<T>::port"),
        ("_RNvB_1a", "_RNvB_1a"),
        ("_Reset", "_Reset"),
    ],
)
def test_rust_names_are_demangled(mangled, name):
    assert demangle_rust(mangled) == name


@pytest.mark.parametrize(
    "report",
    [
        "thread 'main' panicked at src/main.rs:2:5:\nthe lamp has no bulb left\n",
        "panic: the lamp has no bulb left\n\ngoroutine 1 [running]:\nmain.main()\n\t/app/main.go:7 +0x40\n",
    ],
    ids=["rust", "go"],
)
def test_check_recognizes_a_pasted_panic(user, report):
    user.write("report.txt", report)
    user.run("files: report.txt\nrun: cat report.txt >&2; exit {{ code }}\nrepeat: 1\naxes: {code: [0, 2]}")
    assert "matches a known failure" in user("check", "reports/m", "--paste", "report.txt").out
