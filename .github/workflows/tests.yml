name: Tests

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

defaults:
  run:
    shell: bash

jobs:
  # The tests on real data and on the panels' test host skip, as their files are not in the repository.
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.11", "3.12"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes dicom3tools
      # GitHub's Macs report an Apple GPU, but can allocate nothing on it.
      - run: python run.py test -ra -k "not [mps"
        env:
          PIP_NO_CACHE_DIR: "1"

  installs:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, python: "3.11", versions: newest }
          - { os: ubuntu-24.04, python: "3.12", versions: newest }
          - { os: ubuntu-24.04, python: "3.12", versions: slicer }
          - { os: ubuntu-24.04, python: "3.11", versions: lowest }
          - { os: macos-15, python: "3.12", versions: newest }
          - { os: windows-2025, python: "3.12", versions: slicer }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python Testing/installs.py --versions ${{ matrix.versions }}
        env:
          PIP_NO_CACHE_DIR: "1"

  desktop-slicer:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      SLICER_VERSION: 5.12.3
      LANG: C.UTF-8
    steps:
      - uses: actions/checkout@v5
      - name: Get Slicer
        run: |
          sudo apt-get update
          sudo apt-get install --yes xvfb libgl1-mesa-dri libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 qt5dxcb-plugin
          mkdir "$RUNNER_TEMP/Slicer"
          curl --fail --location --retry 3 --output "$RUNNER_TEMP/Slicer.tar.gz" \
            "https://download.slicer.org/download?os=linux&stability=release&version=$SLICER_VERSION"
          tar --extract --file "$RUNNER_TEMP/Slicer.tar.gz" --directory "$RUNNER_TEMP/Slicer" --strip-components 1
      # With --testing, Slicer ends when its script does, and fails if that raised.
      - name: Click Install, and run the self-test
        run: >-
          xvfb-run --auto-servernum --server-args "-screen 0 1920x1200x24"
          "$RUNNER_TEMP/Slicer/Slicer" --no-splash --testing
          --additional-module-path "$GITHUB_WORKSPACE/TumorTransformer"
          --python-script "$GITHUB_WORKSPACE/Testing/in_slicer.py"
        env:
          PIP_NO_CACHE_DIR: "1"
