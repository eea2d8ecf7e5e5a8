# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "vernier"
  spec.version = "1.11.0"
  spec.authors = ["The vernier_rs maintainers"]
  spec.summary = "Stands in for Vernier, with vernier_rs behind it"
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.3.4"
  # The name is another project's, so this gem must never be published.
  spec.metadata["allowed_push_host"] = "https://never-publish.invalid"
  spec.metadata["rubygems_mfa_required"] = "true"

  spec.files = Dir.glob(%w[exe/* lib/**/*.rb], base: __dir__)
  spec.bindir = "exe"
  spec.executables = ["vernier"]
  spec.add_dependency "vernier_rs"
end
