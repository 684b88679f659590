name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Allow the user namespaces in which the local engine isolates a repro
        run: sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # macOS has no overlays, so these tests run their trials in a mirror.
  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: scripts/test -e tests -- tests/e2e/test_diagnose_in_place.py
