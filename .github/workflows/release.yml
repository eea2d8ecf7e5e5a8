name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

env:
  ALLOW_SUDO: "1"

jobs:
  gems:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - run: bin/rake build build:native test:native
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes pkg/*.gem
        env:
          GH_TOKEN: ${{ github.token }}
