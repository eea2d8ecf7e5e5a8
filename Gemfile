# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "minitest", ">= 5.20"
gem "rake"
gem "rbs", "~> 3.4"

# What the middleware, the hooks and the waits are tested against, in the series that CI has.
rails = "~> #{ENV.fetch("RAILS_VERSION", "7.2")}.0"
gem "activejob", rails
gem "activerecord", rails
gem "activesupport", rails
gem "async", "~> 2.0"
gem "connection_pool", "~> 2.4"
gem "factory_bot"
gem "rack", "~> 3.1"
gem "rspec-core"
gem "rspec-expectations"
gem "sidekiq", "~> 7.3"

# For test/stacks/. Some need a database's headers: `bundle config set --local with stacks`.
group :stacks, optional: true do
  gem "actionpack", rails
  gem "delayed_job_active_record"
  gem "grape"
  gem "opentelemetry-sdk"
  gem "pg"
  gem "puma"
  gem "railties", rails
  gem "sequel"
  gem "sinatra"
  gem "sqlite3"
end

# These come with Ruby, but Bundler hides them unless they are named.
gem "drb"
gem "fiddle"
gem "logger"
gem "rdoc"
gem "rexml"
gem "tsort"
