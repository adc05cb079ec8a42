name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      - if: runner.os == 'Linux'
        run: bash .ci/run
      # Only these jobs have the real dyld and the real Windows loader. There, the tests that need them may not skip.
      - if: runner.os != 'Linux'
        name: Repair a natively built wheel, and run the loader cases against the real loader
        run: python dev.py pytest tests/test_native_build.py tests/test_dyld.py tests/test_windows_loader.py
        env:
          WHEELCHECK_TEST_REQUIRE: ${{ runner.os == 'macOS' && 'Mac' || 'Windows' }}
      - if: runner.os != 'Linux' && !cancelled()
        run: python dev.py pytest
      # actionlint does not know the `$/` that zizmor prefers. The checkout above is the code under test.
      - uses: ./ # zizmor: ignore[self-repository]
        with:
          wheels: sample_wheels/dist/sound-*.whl

  action-in-a-container:
    runs-on: ubuntu-latest
    container: ubuntu:24.04
    steps:
      - run: apt-get update && apt-get install -y ca-certificates libsqlite3-0
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository]
        with:
          wheels: sample_wheels/dist/sound-*.whl
