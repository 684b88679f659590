# For x86-64 only. On ARM, add `platform: linux/amd64`, which needs an engine that emulates it.
title: A TensorFlow custom op and the compiler that built it
description: >-
  lingvo, a set of custom ops, was reported to crash on a TensorFlow 1.14 nightly with g++ 7.3, and to work with g++ 4.8.
  This is the smallest op that shows the crash, started through a launcher script as lingvo's trainer is.
links: https://github.com/tensorflow/tensorflow/issues/27067

pip: [numpy==1.16.6, protobuf<3.21, setuptools, --only-binary grpcio, --only-binary h5py]
files: [tensorflow-op/twice_op.cc, tensorflow-op/build.sh, tensorflow-op/launcher.py, tensorflow-op/twice_run.py]
build: bash build.sh
run: python launcher.py twice_run.py ./op.so

axes:
  tensorflow: {pip: tensorflow, values: [1.13.1, 1.14.0, 1.15.5]}
  python: [3.6, 3.7]
  gxx:
    title: g++
    probe: {run: "${CXX:-g++} --version", match: '[gc]\+\+\S* \(.*\) (\d+\.\d+\.\d+)'}
    recognize: '(?i)(?<![\w\[])(?:gcc|g\+\+)(?:/compiler)?(?: version)?(?: \(if [^)]*\))?[-:= ]+(\d+\.\d+(?:\.\d+)?)'
    values:
      4.8: {base: "ubuntu:18.04", apt: g++-4.8, env: {CXX: g++-4.8}}
      7.3: {conda: gxx_linux-64=7.3}
      9.5: {conda: gxx_linux-64=9.5}

expect:
  - when: {tensorflow: 1.14.0, python: 3.6, gxx: ">=5"}
    outcome: crash
    signal: SIGSEGV
    frame: InferenceContext::Run
    recognize: InferenceContext(?:::|3)Run  # each op crashes in its own shape function, so match the caller; 3 is for the mangled name
    note: >-
      This wheel was built with g++ 4.8.5, and takes an op's shape function as a std::function. g++ 5 changed how a
      std::function receives its arguments, so an op built with a newer compiler reads a pointer that is not one.
    fix: >-
      Use a wheel from a newer compiler: TensorFlow 1.15, or 1.14.0 on Python 3.7. Building the op with g++ 4.8 was
      reported to work too.
    link: https://github.com/tensorflow/tensorflow/issues/27067
  - when: {gxx: 4.8, python: 3.7}
    <<: &newer-wheel
      outcome: any
      note: This wheel was built with g++ 5 or later, so an op from g++ 4.8 may meet the same mismatch in reverse.
  - when: {gxx: 4.8, tensorflow: 1.15.5}
    <<: *newer-wheel
