# For x86-64 only. On ARM, add `platform: linux/amd64`, which needs an engine that emulates it.
title: The most negative int64 modulo -1
description: The answer is 0. Older NumPy releases kill the interpreter instead.
links: https://github.com/numpy/numpy/issues/7946

python: 3.10
pip_wheels_only: true
files: numpy-remainder/repro.py
run: python repro.py

axes:
  numpy: {pip: numpy, values: [1.21.6, 1.22.4, 1.23.1, 1.23.2, 1.23.3, 1.24.4, 1.26.4]}

expect:
  - when: {numpy: "<1.23.3"}
    outcome: crash
    signal: SIGFPE
    note: >-
      An x86 processor works out the quotient along with the remainder, and traps because this quotient does not fit
      in 64 bits. NumPy guards against that from 1.23.3.
    fix: Upgrade to NumPy 1.23.3 or later.
    link: https://github.com/numpy/numpy/issues/7946
