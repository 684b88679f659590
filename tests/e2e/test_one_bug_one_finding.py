"""Real C++ programs, built with and without inlining."""

SOURCE = """
struct Array {
  void write_strided(const float *data) { for (int i = 0; i < 4; i++) cells[i * 2] = data[i]; }
  void clear(volatile float *data) { *data = 0; }
  volatile float cells[8];
};
float *volatile nowhere;
__attribute__((noinline)) void transpose(Array *array, char bug) {
  if (bug == 'w') array->write_strided(nowhere);
  if (bug == 'c') array->clear(nowhere);
  if (bug == 'o') *nowhere = 2;
}
int main(int, char **argv) { Array array; transpose(&array, *argv[1]); return 0; }
"""
JUMP = """
#include <string.h>
__attribute__((noinline)) void report(char *text) {
#ifdef __OPTIMIZE__
  memset(__builtin_frame_address(0), 0, 64);
  asm volatile("" ::: "memory");
#else
  *text = 0;
#endif
}
int main(int, char **argv) { if (*argv[1] == 'j') report(0); return 0; }
"""


def run_findings(user, source, bugs, levels="O0, O2"):
    user.write("a.cpp", source)
    done = user.run(
        f"""
        files: a.cpp
        build: g++ -w -{{{{ opt }}}} a.cpp -o a
        run: ./a {{{{ bug }}}}
        repeat: 1
        axes: {{bug: [{bugs}], opt: [{levels}]}}
        """
    )
    return done.cells, [finding["when"] for finding in done.json["findings"]]


def test_an_inlined_crash_is_the_same_finding_and_replays_as_the_same(user):
    cells, conditions = run_findings(user, SOURCE, "write, fine")
    assert [cells[f"bug=write,opt={opt}"]["frames"][0] for opt in ("O0", "O2")] == ["Array::write_strided", "transpose"]
    assert conditions == [{"bug": ["write"]}]
    assert user("matrix", "replay", "reports/m", "bug=write,opt=O2", "--engine", "local", "--json").json["same"]


def test_bugs_under_one_caller_stay_apart(user):
    _, conditions = run_findings(user, SOURCE, "write, clear, own", "O0, O1, O2")
    assert sorted(conditions, key=str) == [{"bug": ["clear"]}, {"bug": ["own"]}, {"bug": ["write"]}]


def test_a_crash_that_destroys_its_stack_is_the_same_finding(user):
    cells, conditions = run_findings(user, JUMP, "jump")
    assert [cells[f"bug=jump,opt={opt}"]["frames"][:1] for opt in ("O0", "O2")] == [["report"], []]
    assert conditions == [{}]
