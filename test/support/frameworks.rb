# frozen_string_literal: true

# Rack and Rails change Ruby's own classes, so only child processes load them. They come from the
# bundle under Bundler, or else from where bin/rake unpacked them, or else from the installed gems.
module Frameworks
  LIBRARIES = %w[{share,lib/*}/rubygems-integration/*/gems/*/{lib,lib/concurrent-ruby}].freeze

  def self.load_path(name, patterns = LIBRARIES)
    return unpacked(name, patterns) unless ENV.key?("BUNDLE_GEMFILE")

    Gem.loaded_specs.values.flat_map(&:full_require_paths)
  end

  def self.unpacked(name, patterns = LIBRARIES)
    root = File.expand_path("../../.tools/gems/#{name}/usr", __dir__)
    Dir.glob(patterns, base: root).grep_v(/-edge/).map { |folder| File.join(root, folder) }
  end

  def rails_flags = Frameworks.load_path("rails").map { |folder| "-I#{folder}" }

  # Runs the block in a child that has required these.
  def with_rails(*features, rack: 3)
    isolated do
      $VERBOSE = nil
      %w[RAILS_ENV APP_ENV RACK_ENV].each { ENV.delete(_1) }
      $LOAD_PATH.unshift(*Frameworks.load_path("rails"))
      prefer_rack2 if rack == 2
      features.each { |feature| require feature }
      yield
    end
  end

  # The same with the async gem. Debian's build of its selector is for another Ruby, so the one in
  # Ruby stands in.
  def with_async(*features)
    with_rails do
      $LOAD_PATH.unshift(*Frameworks.load_path("async"))
      ["async", *features].each { |feature| require feature }
      yield
    end
  end

  def query(sql, **payload)
    ActiveSupport::Notifications.instrument("sql.active_record", sql:, **payload) do
      yield if block_given?
    end
  end

  def queries_in(result)
    result.threads.values.flat_map { |thread| markers(thread, "sql.active_record") }
          .map { |marker| marker.last[:sql] }
  end

  private

  def prefer_rack2
    folders = Frameworks.unpacked("rack2")
    folders.empty? ? gem("rack", "~> 2.2") : $LOAD_PATH.unshift(*folders)
  rescue Gem::LoadError
    skip "Rack 2 isn't installed, or the bundle has Rack 3; bin/rake tests both"
  end
end
