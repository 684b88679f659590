# For x86-64 only. On ARM, add `platform: linux/amd64`, which needs an engine that emulates it.
title: A non-void function without a return
description: Nobody reads the missing result, so the code worked for years. A newer compiler turns it into a crash.
links: https://github.com/rdiankov/openrave/pull/1143

files: gxx-missing-return/repro.cpp
# $CXXFLAGS is left out: conda's activation puts -O2 in it.
build: $CXX {{ opt }} -w repro.cpp -o repro
run: ./repro
timeout: 1m

axes:
  gxx:
    title: g++
    conda: gxx_linux-64
    values: [7.5.0, 8.5.0, 12.4.0, 13.4.0]
    probe: {run: "${CXX:-g++} -dumpfullversion -dumpversion", match: '^(\d+\.\d+\.\d+)'}
    recognize: '(?i)(?:\b(?:gcc|g\+\+)|-c\+\+)(?:-[\d.]+)?(?: \([^)\n]*\)| version)?[: ]+(\d+\.\d+\.\d+)'
  opt:
    title: optimisation
    values: [-O0, -O1, -O2]
    recognize: '(?:^|\s)(-O[0-3s])\b'

x-advice: &advice
  fix: Return a value, or declare the function void. -Werror=return-type finds every such function.
  link: https://gcc.gnu.org/gcc-8/porting_to.html

expect:
  - when: {gxx: ">=8", opt: [-O1, -O2]}
    outcome: crash
    signal: SIGSEGV
    note: >-
      In C++, reaching the end of a non-void function is undefined. From GCC 8 the optimiser assumes that it never
      happens and emits no return instruction, so the program runs on into whatever code comes next.
    <<: *advice
  - when: {gxx: ">=13", opt: -O0}
    outcome: crash
    signal: SIGILL
    note: From GCC 13, an unoptimised build puts a trap at the end of a non-void function that does not return.
    <<: *advice
