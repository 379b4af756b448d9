# What `make test-nix` cannot do: build against the real nixpkgs.
name: Nix

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        # One each, since an image takes much of a runner's disk.
        command:
          - flake check
          - build .#executor-raw
          - build .#executor-qcow2
          - build .#worker-oci
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
        with:
          enable_kvm: true
      - run: nix ${{ matrix.command }} --print-build-logs
