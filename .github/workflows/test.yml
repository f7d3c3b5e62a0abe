name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The lab's programs are Debian 12's, and its hosts are namespaces.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init --volume /tmp/scratch:/tmp
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes --no-install-recommends iproute2 iptables procps python3-venv
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/quorate
          key: tools-${{ hashFiles('scripts/install-tools', 'lab/cloud/requirements.txt') }}
      - uses: Swatinem/rust-cache@v2
      # A hosted runner has no cgroup v1, so the real node says that it is skipped. Where there is one, use .ci/run.
      - run: scripts/test

  # The lab takes Linux, so here only what needs none is run.
  macos:
    runs-on: macos-14
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: brew install protobuf
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked --lib --package quorate --package quorate-core
      - run: cargo test --locked --test lab -- themes
