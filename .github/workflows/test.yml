name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ALLOW_SUDO: "1"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        ruby: ["3.3.6", "3.4.8", "4.0.6"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Trust Debian's archive, which the frameworks come from
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring tmux
      - name: Install Rack 2, GNU timeout and a name for Chrome
        if: runner.os == 'macOS'
        run: |
          brew install coreutils tmux
          gem install --no-document rack:2.2.10
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$(command -v gtimeout)" "$RUNNER_TEMP/bin/timeout"
          printf '#!/bin/sh\nexec "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" "$@"\n' \
            >"$RUNNER_TEMP/bin/google-chrome"
          chmod +x "$RUNNER_TEMP/bin/google-chrome"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - run: bin/rake test
        env:
          WITH_RUBY: ${{ matrix.ruby }}

  bundler:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "3.4"
      - name: A contributor's first run, which skips what the machine lacks
        run: bundle install && env -u CI bundle exec rake test

  newest-ruby:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # A change in Ruby's development version is news, and no fault of a pull request.
    continue-on-error: true
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: head
      - run: bundle install && env -u CI bundle exec rake test:ruby soak

  stacks:
    strategy:
      fail-fast: false
      matrix:
        rails: ["7.2", "8.0", "8.1"]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      BUNDLE_WITH: stacks
      RAILS_VERSION: ${{ matrix.rails }}
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "3.4"
      - run: sudo apt-get update && sudo apt-get install --yes libpq-dev postgresql
      - run: bundle install
      - name: The tests of frameworks, on the gems from RubyGems
        run: bundle exec rake test:ruby
        env:
          TEST: test/{stacks,frameworks,requests,waits}/*_test.rb
          # A bundle has only one Rack.
          TESTOPTS: --exclude /rack_2/

  alpine:
    runs-on: ubuntu-24.04
    container: ruby:3.4-alpine
    timeout-minutes: 30
    steps:
      - run: apk add --no-cache build-base cargo clang-libclang clang-headers git
      - uses: actions/checkout@v4
      - run: gem build vernier_rs.gemspec && gem install --local vernier_rs-*.gem
      - run: ruby test/package/tour.rb

  shop-and-platform-gems:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - run: bin/rake build:native test:native test:shop
      - uses: actions/upload-artifact@v4
        with:
          name: gems
          path: pkg/*.gem
