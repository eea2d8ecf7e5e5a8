# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "minitest"
gem "rake"
gem "rbs"

# What the middleware and the hooks are tested against.
gem "activejob"
gem "activesupport"
gem "rack"
gem "sidekiq"

# The benchmark's work, and the tests' calls into C.
gem "fiddle"
gem "rdoc"
gem "rexml"
