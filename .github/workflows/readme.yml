# The README's two commands, as a new user types them, on each operating system.
name: README

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  readme:
    name: ${{ matrix.command }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        command: [train, test]  # a job each, so that training cannot lean on the dev extras
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      - name: Train
        if: matrix.command == 'train' && runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -e . && .venv/bin/python train.py
      - name: Test
        if: matrix.command == 'test' && runner.os != 'Windows'
        run: python3 -m venv .venv && .venv/bin/pip install -e ".[dev]" && .venv/bin/python -m pytest

      # cmd reports only its last command's status, so the commands are chained.
      - name: Train on Windows
        if: matrix.command == 'train' && runner.os == 'Windows'
        shell: cmd
        run: py -m venv .venv && .venv\Scripts\pip install -e . && .venv\Scripts\python train.py
      - name: Test on Windows
        if: matrix.command == 'test' && runner.os == 'Windows'
        shell: cmd
        run: py -m venv .venv && .venv\Scripts\pip install -e ".[dev]" && .venv\Scripts\python -m pytest
    env:
      PY_PYTHON: "3.13"  # the py launcher would otherwise take the newest Python installed
