title: A NaN in bob's Gaussian mixture
description: >-
  ML_GMMTrainer.e_step was reported to die with a segmentation fault, on data that was never published.
  A NaN in a small synthetic model gives the reported stack. The state decides whether training fails;
  the version decides how.
links: https://pypi.org/project/bob.learn.em/

files: bob-gmm/repro.py
run: python repro.py {{ state }}
timeout: 2m

vars:
  # bob finds Boost and HDF5 through these. -O0 shortens the build, and keeps every frame in the stack.
  compile: >-
    BOB_PREFIX_PATH=$CONDA_PREFIX PKG_CONFIG_PATH=$CONDA_PREFIX/lib/pkgconfig BOB_BUILD_PARALLEL=$(nproc)
    CFLAGS="-O0 -g1 -w" CXXFLAGS="-O0 -g1 -w" LDFLAGS="-L$CONDA_PREFIX/lib -Wl,-rpath,$CONDA_PREFIX/lib"
    pip install --no-deps --no-build-isolation --no-cache-dir

# Each package compiles against those before it. Only the last step names the version, so the others are built once.
x-from-source: &from-source
  apt: [g++, make, cmake, pkg-config, libblitz0-dev]
  python: 3.7
  conda:
    - setuptools<58
    - wheel
    - numpy=1.17
    - scipy
    - boost-cpp=1.74  # with 1.72, bob.core builds but does not import
    - hdf5=1.10.6
    - libblas=*=*netlib
    - liblapack
    - libcblas
  pip: bob.extension==6.1.1
  setup:
    - "{{ compile }} bob.blitz==2.0.23"
    - "{{ compile }} bob.core==2.2.6"
    - "{{ compile }} bob.io.base==3.0.9"
    - "{{ compile }} bob.math==3.1.8"
    - "{{ compile }} bob.sp==2.0.17"
    - "{{ compile }} bob.learn.activation==2.0.17"
    - "{{ compile }} bob.learn.linear==2.1.9"
    - "{{ compile }} bob.learn.em=={{ bob }}"
  setup_timeout: 2h

axes:
  bob:
    title: bob.learn.em
    probe:
      run: python -c "import pkg_resources; print(pkg_resources.get_distribution('bob.learn.em'))"
      match: 'bob[._-]learn[._-]em (\d\S*)'
    recognize: '(?i)\bbob[._-]learn[._-]em(?: version)?[-:= ]+v?(\d+\.\d+\.\d+)'
    values:
      2.1.2: *from-source
      2.1.4: *from-source
      3.3.1:
        python: 3.11
        pip: [bob.learn.em==3.3.1, setuptools<81, scikit-learn<1.5, pandas<2.3]
  state: [healthy, zero_variance, zero_variance_no_floor, nan_mean, nan_data]

x-nan-states: &nan-states [zero_variance_no_floor, nan_mean, nan_data]
x-advice: &advice
  fix: Check the data and the starting model with numpy.isfinite, and keep the variance floor above zero.

expect:
  - when: {bob: "<2.1.3", state: *nan-states}
    outcome: fail
    output: 'RuntimeError: .*logadd'
    note: A NaN log likelihood makes logAdd throw, and the exception reaches Python as a RuntimeError.
    <<: *advice
  - when: {bob: ">=2.1.3,<3", state: *nan-states}
    outcome: crash
    signal: SIGSEGV
    frame: PyBobLearnEMMLGMMTrainer_e_step
    # A debugger that stops at the throw shows this frame. It is no longer on the stack at the segfault.
    recognize: bob::math::Log::logAdd
    note: >-
      A NaN log likelihood makes logAdd throw. From 2.1.3, e_step has released the GIL by then, and its handler sets
      a Python exception without taking the GIL back.
    <<: *advice
  - when: {bob: ">=3", state: *nan-states}
    outcome: fail
    output: the log likelihood is nan
    note: Version 3 is pure Python. It raises nothing, and returns a NaN log likelihood.
    <<: *advice
