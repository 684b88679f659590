description: One cell for each way to end.
files: repro.sh
run: bash repro.sh {{ ending }} {{ size }}
axes:
  ending:
    values:
      pass: {}
      fail: {}
      crash: {}
      timeout: {timeout: 1}
      build-failed: {build: "echo 'repro.c:1:1: error: no luck'; false"}
      uninstallable: {setup: "echo 'error: no luck'; false"}
      unavailable: {files: {data: {url: "https://example.org/data", sha256: "0000000000000000000000000000000000000000000000000000000000000000"}}}
      lapsed: {files: {data: {url: "https://example.org/gone", sha256: "cc8bb4733b30c0273d0edba6337c2997ae51c70c9f497e6042d19368a57d791e"}}}
  size: [small, large]
exclude: [{ending: [timeout, build-failed, uninstallable, unavailable, lapsed], size: large}]
include: [{ending: pass, size: huge, remark: an extra cell}]
expect:
  - when: {ending: crash}
    outcome: crash
    signal: SIGSEGV
    note: It sends itself the signal.
    fix: Choose another ending.
    link: https://example.org/endings
