# frozen_string_literal: true

require_relative "ext/vernier_rs/cargo_build"

# Each Ruby has its own, so that going from one to another rebuilds nothing.
CARGO_TARGET = File.expand_path("target/ruby-#{RUBY_VERSION}", __dir__)

desc "Build the extension for this Ruby"
task(:compile) do
  CargoBuild.install(target: CARGO_TARGET, folder: File.expand_path("lib", __dir__))
end

task default: :test
