name: Checks

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  TORCHMATRIX_DISK_BUDGET: 12GB # a hosted runner promises 14

jobs:
  linux:
    name: Lint, types and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: .ci/run
      - run: nox -s tests -- -m slow

  portable:
    name: Tests that need no Linux
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        system: [macos-15, windows-2025]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: nox -s tests -- -m "not linux"
        shell: bash

  changed-cases:
    name: Changed cases
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2 # the merge commit, whose first parent is the base
      - uses: ./.github/actions/setup
      - run: nox -s workflow -- changed-cases --base HEAD~1

  changed-triggers:
    name: Changed triggers
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2 # the merge commit, whose first parent is the base
      - uses: ./.github/actions/setup
      - run: exec nox -s workflow -- triggers --source pypi --base HEAD~1
