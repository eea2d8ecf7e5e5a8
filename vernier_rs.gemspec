# frozen_string_literal: true

require_relative "lib/vernier_rs/version"

Gem::Specification.new do |spec|
  spec.name = "vernier_rs"
  spec.version = VernierRs::VERSION
  spec.authors = ["The vernier_rs maintainers"]
  spec.summary = "A fast, truthful sampling profiler for Ruby, with Vernier's API"
  spec.description =
    "Shows where a program's time and memory go, across threads, the GVL and GC. Written in Rust."
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.3.4"
  spec.metadata["rubygems_mfa_required"] = "true"

  spec.files = Dir.glob(
    %w[Cargo.{toml,lock} LICENSE {README,CHANGELOG}.md docs/*.md exe/* lib/**/*.rb sig/**/*.rbs
       src/**/*.{rs,js,css,html} ext/vernier_rs/{Cargo.toml,*.rb,*.rs}
       ext/vernier_rs/src/**/*.{rs,c}],
    base: __dir__
  )
  spec.bindir = "exe"
  spec.executables = ["vernier-rs"]
  spec.extensions = ["ext/vernier_rs/extconf.rb"]
end
