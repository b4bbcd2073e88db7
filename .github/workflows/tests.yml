name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"  # Mondays, on the newest versions that pyproject.toml allows
  workflow_dispatch:

permissions:
  contents: read

jobs:
  course:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    env:
      # The Makefile's pytest options, repeated because Windows cannot run the Makefile.
      PYTEST_OPTIONS: -n 2 --dist loadscope --no-loadscope-reorder --nbval-lax --nbval-current-env
      TF_NUM_INTRAOP_THREADS: "1"
      OMP_NUM_THREADS: "1"
      LOKY_MAX_CPU_COUNT: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - name: Install the pinned versions
        if: github.event_name != 'schedule'
        run: python -m pip install --requirement requirements.txt --editable .
      - name: Install the newest versions
        if: github.event_name == 'schedule'
        run: python -m pip install --upgrade --editable ".[dev]"
      - run: dense-nets check
      - name: Unit tests, doctests and lessons
        run: pytest ${{ env.PYTEST_OPTIONS }} -m "not teaching"
      - name: Exercises, grading and installation
        run: pytest ${{ env.PYTEST_OPTIONS }} -m "teaching and not browser"

  make:
    name: Lint and teaching tests, through make
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      # No setup-python: the Makefile must install uv and Python by itself.
      - run: make lint test-teaching
