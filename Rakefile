# frozen_string_literal: true

require_relative "ext/vernier_rs/cargo_build"

# The Rubies share it, so the core and its dependencies are compiled once.
CARGO_TARGET = File.expand_path("target/extension", __dir__)
LIBRARY = "lib/#{CargoBuild::LIBRARY}".freeze

file LIBRARY => FileList["Cargo.{toml,lock}", "{src,ext}/**/*"] do
  CargoBuild.install(target: CARGO_TARGET, folder: File.expand_path("lib", __dir__))
end

desc "Build the extension for this Ruby"
task compile: LIBRARY

task default: :test
