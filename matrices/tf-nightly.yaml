# For x86-64 only. On ARM, add `platform: linux/amd64`, which needs an engine that emulates it.
title: A custom op on TensorFlow's nightly builds
description: >-
  One small op, compiled against the last three tf-nightly-cpu builds and the latest release.
  The versions are discovered on each run, so a scheduled run names the night that broke it.
links: https://www.tensorflow.org/guide/create_op

python: 3.11
pip_wheels_only: true
files: [tensorflow-op/twice_op.cc, tensorflow-op/build.sh, tensorflow-op/launcher.py, tensorflow-op/twice_run.py]
build: bash build.sh
# The op needs its compiler's libstdc++, and TensorFlow would load the system's older one first.
run: LD_LIBRARY_PATH=$CONDA_PREFIX/lib python launcher.py twice_run.py ./op.so

axes:
  tensorflow:
    values:
      release: {discover: {pip: tensorflow-cpu, last: 1}}
      nightly: {discover: {pip: tf-nightly-cpu, last: 3, prereleases: true}}
  gxx:
    title: g++
    probe: {run: "${CXX:-g++} --version", match: '[gc]\+\+\S* \(.*\) (\d+\.\d+\.\d+)'}
    recognize: '(?i)(?<![\w\[])(?:gcc|g\+\+)(?:/compiler)?(?: version)?(?: \(if [^)]*\))?[-:= ]+(\d+\.\d+(?:\.\d+)?)'
    values:
      7.3: {conda: gxx_linux-64=7.3}
      latest: {conda: gxx_linux-64}

expect:
  - when: {gxx: 7.3}
    outcome: build-failed
    note: TensorFlow's headers include Abseil's, which refuse a compiler this old.
    fix: Build the op with a current g++.
    link: https://github.com/google/oss-policies-info/blob/main/foundational-cxx-support-matrix.md
