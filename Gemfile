# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "minitest", ">= 5.20"
gem "rake"
gem "rbs", "~> 3.4"

# What the middleware, the hooks and the waits are tested against, in the series that CI has.
gem "activejob", "~> 7.2.2"
gem "activerecord", "~> 7.2.2"
gem "activesupport", "~> 7.2.2"
gem "async", "~> 2.0"
gem "connection_pool", "~> 2.4"
gem "rack", "~> 3.1"
gem "sidekiq", "~> 7.3"

# These come with Ruby, but Bundler hides them unless they are named.
gem "fiddle"
gem "logger"
gem "rdoc"
gem "rexml"
