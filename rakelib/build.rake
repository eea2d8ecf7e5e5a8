# frozen_string_literal: true

require "rubygems/package"
require "tmpdir"
require_relative "support/notices"

RUBIES = %w[3.3.6 3.4.8 4.0.6].freeze
ON_MACOS = RUBY_PLATFORM.include?("darwin")
CPUS = (ON_MACOS ? [RUBY_PLATFORM[/\A\w+/].sub("arm64", "aarch64")] : %w[x86_64 aarch64]).freeze
# Plain "linux" would match both.
SYSTEMS = (ON_MACOS ? %w[darwin] : %w[linux-gnu linux-musl]).freeze

def gemspec = Gem::Specification.load("vernier_rs.gemspec").dup

# Builds from the files under +root+.
def package(spec, root)
  file = File.expand_path(spec.file_name, ENV.fetch("PKG", "pkg"))
  mkdir_p File.dirname(file)
  Dir.chdir(root) { Gem::Package.build(spec, false, false, file) }
end

desc "Build the source gem into pkg/"
task(:build) { package(gemspec, ".") }

# A platform gem has a library for each of RUBIES. Any later Ruby gets the source gem.
def platform_gemspec(cpu, system)
  major, minor = RUBIES.last.split(".").map(&:to_i)
  gemspec.tap do |spec|
    spec.platform = Gem::Platform.new("#{cpu}-#{system}".sub("aarch64-darwin", "arm64-darwin"))
    spec.required_ruby_version = [*spec.required_ruby_version.as_list, "< #{major}.#{minor + 1}.a"]
    spec.extensions = []
  end
end

desc "Build the gems for CPUS=#{CPUS.join(",")} and SYSTEMS=#{SYSTEMS.join(",")} into pkg/"
task "build:native" do
  chosen = ->(variable, all) { ENV.fetch(variable, all.join(",")).split(",") }
  chosen["CPUS", CPUS].product(chosen["SYSTEMS", SYSTEMS]) do |cpu, system|
    spec = platform_gemspec(cpu, system)
    Dir.mktmpdir do |root|
      spec.files.grep_v(%r{\A(Cargo\.|src/|ext/)}).each do |file|
        FileUtils.mkdir_p(File.dirname("#{root}/#{file}")) && FileUtils.cp(file, "#{root}/#{file}")
      end
      sh "bin/cross-build", cpu, system, "#{root}/lib"
      File.write("#{root}/#{Notices::FILE}", Notices.text)
      spec.files = Dir.glob("**/*", base: root).select { File.file?("#{root}/#{_1}") }
      package(spec, root)
    end
  end
end
