name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  ALLOW_SUDO: "1"

jobs:
  gems:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, tasks: "build build:native test:native" }
          - { os: macos-15, tasks: "build:native test:native" }
          - { os: macos-15-intel, tasks: "build:native test:native" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - if: runner.os == 'macOS'
        run: |
          brew install coreutils
          echo "$(brew --prefix coreutils)/libexec/gnubin" >>"$GITHUB_PATH"
      - run: bin/rake ${{ matrix.tasks }}
      - uses: actions/upload-artifact@v4
        with:
          name: gems-${{ matrix.os }}
          path: pkg/*.gem

  alpine:
    needs: gems
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
        ruby: ["3.3", "3.4", "4.0"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: gems-ubuntu-24.04
          path: pkg
      - name: Install the gem for musl, with no compiler, and take the tour
        run: >
          docker run --rm --volume "$PWD:/checkout:ro" ruby:${{ matrix.ruby }}-alpine sh -c
          "gem install --local /checkout/pkg/*-$(uname -m)-linux-musl.gem && ruby /checkout/test/package/tour.rb"

  release:
    needs: alpine
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: pkg
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes pkg/*.gem
        env:
          GH_TOKEN: ${{ github.token }}
