# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "minitest"
gem "rake"
gem "rbs"

# What the middleware, the hooks and the waits are tested against.
gem "activejob"
gem "activerecord"
gem "activesupport"
gem "async"
gem "connection_pool"
gem "rack"
gem "sidekiq"

# The benchmark's work, and the tests' calls into C.
gem "fiddle"
gem "rdoc"
gem "rexml"
