# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "stackprof"
  spec.version = "0.2.27"
  spec.authors = ["The vernier_rs maintainers"]
  spec.summary = "Stands in for StackProf, with vernier_rs behind it"
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.3.4"
  # The name is another project's, so this gem must never be published.
  spec.metadata["allowed_push_host"] = "https://never-publish.invalid"
  spec.metadata["rubygems_mfa_required"] = "true"

  spec.files = Dir.glob(%w[stackprof/exe/* stackprof/**/*.{rb,rbs}], base: __dir__)
  # Its own folder, so that the stand-in for Vernier never hides the real StackProf.
  spec.require_paths = ["stackprof/lib"]
  spec.bindir = "stackprof/exe"
  spec.executables = ["stackprof"]
  spec.add_dependency "vernier_rs"
end
