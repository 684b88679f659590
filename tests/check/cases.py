"""Pasted text and the answers that it must get, from the command and from the page alike."""

from dataclasses import dataclass
from pathlib import Path

PASTES = {path.stem: path.read_text(encoding="utf-8") for path in (Path(__file__).parent / "pastes").iterdir()}
# Results and failing logs of real runs, stored by the first release.
MEASURED = Path(__file__).parent / "measured"
BAD_PAIR = {"jinja2": "2.11.3", "markupsafe": "2.1.0"}
PAIR_FIXES = ["pip install jinja2==3.0.3", "pip install markupsafe==2.0.1"]


@dataclass(frozen=True)
class Case:
    """`paste` is the text, or its name under pastes/."""

    matrix: str
    paste: str
    verdict: str
    values: dict | None = None
    says: tuple = ()
    commands: list | None = None
    never: str | None = None

    @property
    def text(self):
        return PASTES.get(self.paste, self.paste)

    def __str__(self):
        return f"{self.matrix}:{self.paste[:50]}"

    def verify(self, answer):
        said = " ".join([*answer["text"], *(fix["text"] for fix in answer["fixes"])])
        assert answer["verdict"] == self.verdict, said
        assert self.values is None or answer["values"] == self.values
        assert [words for words in self.says if words not in said] == [], said
        assert self.commands is None or [fix["command"] for fix in answer["fixes"]] == self.commands
        assert self.never is None or self.never not in f"{said} {answer['finding']}"
        assert self.verdict != "ok" or answer["fixes"] == []


REPORTS = [
    Case(
        "tesseract",
        "tesseract-make",
        "broken",
        {"tesseract": "4.1.1", "model": "system"},
        ("integer weights", "Change model to tessdata_best."),
    ),
    Case(
        "tesseract",
        "tesseract-gdb",
        "unknown",
        {"tesseract": "5.0.0-alpha-20210401-158-ge1761", "model": "tessdata_best"},
        ("Same stack, different configuration", "With your model, its neighbour 4.1.1 passes."),
        never="Fine-tune",
    ),
    Case(
        "tensorflow",
        "tensorflow-nightly",
        "unknown",
        {"tensorflow": "1.14.1-dev20190412", "gxx": "7.3.0"},
        ("was not measured", "1.14.0 crashes when python is 3.6.", "built with g++ 4.8", "1.15.5 passes"),
    ),
    Case("bob", "bob-throw", "depends", {}, ("A NaN makes logAdd throw.", "Crashes when")),
    *(Case(name, "unrelated-abort", "unknown", {}, ("matches no known failure",)) for name in ("bob", "tesseract")),
    Case("tesseract", "tesseract-lldb", "depends", {}, ("The stack matches", "integer weights")),
    Case("jinja2", "jinja2-traceback", "depends", {}, ("The error matches", "soft_unicode")),
    *(Case("jinja2", name, "broken", BAD_PAIR, (), PAIR_FIXES) for name in ("pip-freeze", "pip-list", "conda-list")),
]

VERSIONS = [
    Case("jinja2", "jinja2==2.11.3\nmarkupsafe==2.0.1", "ok", commands=[]),
    Case("jinja2", "I have Jinja2 2.11.3 and `MarkupSafe` v2.1.0.", "unknown", BAD_PAIR, ("for certain",), PAIR_FIXES),
    Case("jinja2", "Successfully installed MarkupSafe-2.1.0 jinja2-2.11.3", "broken", BAD_PAIR),
    Case("jinja2", "| jinja2 | 2.11.3 |\n| **markupsafe** | 2.1.0 |", "broken", BAD_PAIR),
    Case("jinja2", "Name: Jinja2\nVersion: 2.11.3\n---\nName: MarkupSafe\nVersion: 2.1.0", "broken", BAD_PAIR),
    Case("jinja2", "  - jinja2=2.11.3=pyhd8_2\n  - pip:\n    - markupsafe==2.1.0", "broken", BAD_PAIR),
    Case("jinja2", "It worked with markupsafe 2.0.1.\n" + PASTES["pip-freeze"], "broken", BAD_PAIR),
    Case("jinja2", "jinja2 2.11.3: markupsafe 2.0.1 works, markupsafe 2.1.0 does not", "depends", says=("none was",)),
    Case("jinja2", "jinja2==2.11.3\nmarkupsafe>=2.0.1\ntypes-markupsafe==2.0.1", "depends", {"jinja2": "2.11.3"}),
    Case("jinja2", "jinja2==2.11.3\nmarkupsafe==2.0.*", "depends", {"jinja2": "2.11.3"}),
    Case("jinja2", "jinja2==2.11.3\nmarkupsafe==2.1.3", "unknown", says=("2.1.0 fails", "2.1.5 fails")),
    Case("jinja2", "jinja2==3.0.3\nmarkupsafe==1.1.1", "unknown", says=("could not be installed",)),
    Case("jinja2", "jinja2==3.0.3", "depends", says=("passes wherever it was measured", "Not read: markupsafe")),
    Case("jinja2", "", "unknown", {}),
    Case("tesseract", "tesseract 4.1.1", "depends", says=("crashes unless model is tessdata_best or none.",)),
    Case("tesseract", "tesseract v5.3.0\nmodel: tessdata_best", "ok"),
    Case("tesseract", "tesseract 5.3.0-rc1\nmodel: tessdata_best", "unknown"),
    Case("tesseract", "tesseract 5.5.0-48-gf96c\nmodel: tessdata_best", "unknown", says=("was not measured",)),
    Case("tesseract", "tesseract 5.5.0\nSegmentation fault\nIs this from the tessdata_best repo?", "unknown"),
    Case("tesseract", "tesseract 5.5.0\nIs this from the tessdata_best repo?", "unknown", says=("was understood",)),
    Case("runtimes", 'openjdk version "17.0.15" 2025-04-15\nNode.js v18.20.4', "ok", says=("17.0.9 (yours: 17.0.15)",)),
    Case("runtimes", 'openjdk version "170.1"\nNode.js v18.20.4', "unknown"),
    Case("shm", "shm-sigbus", "broken", {"shm": "64M"}, ("matches a known", "Change shm to 256M."), [None]),
    Case("shm", "shm  256M  0  256M  0% /dev/shm", "ok"),
    Case("shm", "tmpfs  24G  0  24G  0% /dev/shm", "unknown", says=("shm 64M crashes.", "shm 256M passes.")),
    Case("tensorflow", "tensorflow 1.14.0\nPython 3.6.8 [GCC 8.2.0]\ng++ 9.5.0", "broken", says=("3.6.15 (yours",)),
    Case("tensorflow", "tensorflow==1.15.5\nPython 3.7.1\nx86_64-conda-linux-gnu-c++ (NG 1.2) 7.3.0", "ok"),
    Case("tensorflow", "tensorflow==1.15.5\nPython 3.7.1\ng++ 7.3.1", "ok", says=("gxx 7.3.0 (yours: 7.3.1)",)),
    Case("tensorflow", "tensorflow==1.15.5\nPython 3.7.1\ng++ 7.4.0", "unknown"),
    Case("tensorflow", "tf_nightly_cpu==2.22.0.dev20260905\nPython 3.7.1\ng++ 9.5.0", "ok"),
    Case("tensorflow", "tf-nightly-cpu==1.15.5\nPython 3.7.1\ng++ 9.5.0", "unknown"),
    Case(
        "tensorflow",
        "tensorflow 2.22.0-dev20260905 in /lib/python3.7/site-packages, g++ 9.5.0",
        "unknown",
        says=("As measured: This configuration passes.",),
    ),
    Case("protobuf", "protobuf==4.21.1", "depends", says=("unless impl is python",)),
    Case("protobuf", "protobuf==4.21.1\nexport PB_IMPL='python'", "ok"),
    Case("protobuf", "protobuf==4.21.1\n(env) me@box:~$ A=1 PB_IMPL=python ./run", "ok"),
    Case("protobuf", "protobuf==4.21.1\n 2. Set PB_IMPL=python (but it is slower).", "depends", {"protobuf": "4.21.1"}),
    Case("protobuf", "protobuf==4.21.1\nPB_IMPL=cpp", "unknown", says=("Measured: none and python.",)),
    Case("apt", "ii  libfoo1:amd64  1.2-1  amd64  Foo", "broken", says=("Change libfoo to 1.2-3.",)),
    Case("apt", "libfoo1/stable,now 1.2-3+deb12u1 amd64 [installed]", "unknown", says=("1.2-3 pa", "1:0.9-1 pa")),
]

NEVER_OK = [
    Case("protobuf", "protobuf==4.21.1\nexport PB_IMPL=python\nunset PB_IMPL", "depends", {"protobuf": "4.21.1"}),
    Case("protobuf", "protobuf==4.21.1\nexport PB_IMPL=python; unset -v A PB_IMPL", "broken"),
    Case("protobuf", "protobuf==4.21.1\nexport PB_IMPL=python\n$ env -u PB_IMPL ./run", "unknown"),
    Case("protobuf", "protobuf==4.21.1\nPB_IMPL=python crashes too", "unknown"),
    Case("protobuf", "protobuf==3.20.3\n$ unset PB_IMPL", "ok", {"protobuf": "3.20.3", "impl": "none"}),
    *(
        Case("edges", pin, "unknown", says=("does not show for certain",))
        for pin in (
            'lib==2.1 ; python_version < "3"',
            "lib==2.1;sys_platform=='win32' \\",
            '[[packages]]\nname = "lib"\nversion = "2.1"\nmarker = "os_name == \'nt\'"',
            '"lib": {\n"markers": "os_name == \'nt\'",\n"version": "==2.1"\n}',
        )
    ),
    Case("edges", 'lib==2.1 ; python_version >= "3.9" and python_version < "4.0"', "ok"),
    Case("edges", "lib==2.1\nlib version: 1.2", "unknown", {}),
    Case("edges", 'lib==2.1\ncolorama==0.4.6 ; os_name == "nt"', "ok"),
    *(Case("edges", f"lib=={version}", "ok") for version in ("2.1", "2.1.0", "3.4.5")),
    *(Case("edges", f"lib=={v}", "unknown") for v in ("1.0", "1.1", "1.3", "1.4", "2.1.5", "2.1.post1", "3.4.6")),
    Case("edges", "lib==1.2", "broken", says=("sometimes fails",)),
    Case("edges", "lib==2.1\nTarget: arm64-apple-darwin23", "unknown", says=("Nothing was measured on darwin.",)),
    Case("gaps", "tool 1.0.0", "depends", says=("combinations that were not measured",)),
    Case("gaps", "tool 2.0.0", "depends", says=("fails wherever it was measured",)),
    Case("gaps", "tool 1.0.0, mode=b", "unknown", says=("not this combination",)),
    Case("flask", "Flask==2.2.2\nWerkzeug==3.0.0", "broken", commands=["pip install werkzeug==2.3.7"]),
    Case("flask", "Flask==2.2.2\nWerkzeug==2.3.7", "ok"),
    Case("flask", "Flask==2.2.2\nWerkzeug==3.1.0", "unknown", says=("werkzeug 3.0.0 (yours: 3.1.0)",), commands=[]),
    Case("flask", "Flask==2.2.2", "depends", says=("Not read: full package list",)),
]

_STACK = PASTES["tesseract-gdb"].partition("(gdb)")[2]
STACKS = [
    Case("tesseract", f"tesseract 4.1.1, tessdata_best{_STACK}", "unknown", says=("Same stack",), never="Fine-tune"),
    Case("tesseract", f"tesseract 4.1.1, tessdata_fast{_STACK}", "broken", says=("stack matches a known failure",)),
    Case("tesseract", f"tesseract 4.1.1{_STACK}", "depends", says=("unless model is", "stack matches a known failure")),
    Case("tesseract", _STACK.replace("NetworkIO::Transpose", "WeightMatrix::Dot"), "unknown", says=("matches no",)),
    Case("tesseract", " > /lib/libtesseract.so.4(tesseract::NetworkIO::Transpose(int*) const+0x84) [0x2f]", "depends"),
    Case("tesseract", "    #0 0x7f12 in tesseract::NetworkIO::Transpose(int*) const src/io.cpp:968:5", "depends"),
    Case("jinja2", "jinja2==3.0.3\nmarkupsafe==2.1.0\n" + PASTES["jinja2-traceback"], "unknown", says=("Same error",)),
    Case("jinja2", PASTES["jinja2-traceback"].replace("soft_unicode", "Markup"), "unknown", says=("matches no",)),
]

CASES = [*REPORTS, *VERSIONS, *NEVER_OK, *STACKS]

FORMATTINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "fenced": lambda text: f"```console\n{text}```\n",
    "quoted": lambda text: "".join(f"> > {line}\n" for line in text.splitlines()),
    "indented": lambda text: "".join(f"\t{line}  \n" for line in text.splitlines()),
    "CI": lambda text: "".join(f"2026-01-05T02:00:07.1234567Z {line}\n" for line in text.splitlines()),
    "gh": lambda text: "".join(f"test\tRun it\t2026-01-05T02:00:07.1234567Z {line}\n" for line in text.splitlines()),
    "clock": lambda text: "".join(f"[02:00:07] {line}\n" for line in text.splitlines()),
    "compose": lambda text: "".join(f"app-1  | {line}\n" for line in text.splitlines()),
    "compose -t": lambda text: "".join(f"app-1 | 2026-01-05T02:00:07Z {line}\n" for line in text.splitlines()),
    "docker build": lambda text: "".join(f"#12 0.345 {line}\n" for line in text.splitlines()),
    "journal": lambda text: "".join(f"Jan  5 02:00:07 box app[12]: {line}\n" for line in text.splitlines()),
    "hard spaces": lambda text: text.replace(" ", "\xa0"),
    "smart quotes": lambda text: text.replace(" '", " \u2018").replace("' ", "\u2019 "),
    "coloured": lambda text: text.replace(" in ", " in \x1b[33m").replace(" (", "\x1b[m ("),
}
