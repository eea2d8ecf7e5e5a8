# frozen_string_literal: true

require_relative "frameworks"
require_relative "postgres"

# Whole frameworks, servers and database drivers, from the bundle or from where bin/rake unpacked
# them. A test skips if it lacks one.
module Stacks
  ADVICE = "run bin/rake, or `bundle config set --local with stacks` and `bundle install`"
  DRIVERS = File.expand_path("unpacked_drivers", __dir__)
  FOLDERS = [*Frameworks::LIBRARIES, "lib/*/rubygems-integration/*/extensions/*-gnu/*/*",
             "lib/ruby/vendor_ruby", "lib/*/ruby/vendor_ruby/*"].freeze
  # Debian's Grape is older than Rack 3.
  GRAPE_RACK = ENV.key?("BUNDLE_GEMFILE") ? 3 : 2

  # Debian's build of nio4r's selector needs a newer glibc than CI's.
  ENV["NIO4R_PURE"] = "true" unless ENV.key?("BUNDLE_GEMFILE")

  # Whether Debian's extensions, if bin/rake has unpacked them, are for this Ruby.
  def self.built_for_this_ruby?
    built = Frameworks.unpacked("shop", ["lib/*/rubygems-integration/*"])
    built.all? { File.basename(_1) == RbConfig::CONFIG["ruby_version"] }
  end

  def self.load_path
    @load_path ||= %w[stacks shop grape].flat_map { Frameworks.load_path(_1, FOLDERS) }.uniq
  end

  # Runs the block in a child that has required these.
  def with_stack(*features, rack: 3)
    need_stack(*features)
    with_rails(rack:) do
      $LOAD_PATH.insert($LOAD_PATH.index(RbConfig::CONFIG["sitelibdir"]), *Stacks.load_path)
      [DRIVERS, *features].each { |feature| require feature }
      yield
    end
  end

  # The flags that let a whole program require these.
  def stack_flags(*features)
    need_stack(*features)
    Stacks.load_path.map { |folder| "-I#{folder}" } << "-r#{DRIVERS}"
  end

  # The URL of a new, empty database. Call this outside with_stack's block.
  def postgres_url
    skip "PostgreSQL isn't installed" unless Postgres.programs
    Postgres.new_database
  end

  private

  def need_stack(*features)
    folders = Stacks.load_path + $LOAD_PATH
    features.each do |name|
      next if folders.any? { File.exist?("#{_1}/#{name}.rb") } || Gem.find_files(name).any?

      skip "#{name} isn't installed; #{ADVICE}"
    end
  end
end
