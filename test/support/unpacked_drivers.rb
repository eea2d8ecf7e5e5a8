# frozen_string_literal: true

# Active Record asks RubyGems for its driver, and the unpacked drivers are only on the load path.
unless ENV.key?("BUNDLE_GEMFILE")
  root = File.expand_path("../../.tools/gems", __dir__)
  Dir.glob("*/usr/{share,lib/*}/*/*/specifications/{pg,sqlite3}-*", base: root) do |file|
    spec = Gem::Specification.load(File.join(root, file))
    Gem.loaded_specs[spec.name] ||= spec
  end
end
