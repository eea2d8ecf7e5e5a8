# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "minitest"
gem "rake"
gem "rbs"

# The benchmark's work, and the tests' calls into C.
gem "fiddle"
gem "rdoc"
gem "rexml"
