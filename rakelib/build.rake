# frozen_string_literal: true

require "rubygems/package"
require "tmpdir"
require_relative "support/notices"

RUBIES = %w[3.3.6 3.4.8 4.0.6].freeze

def gemspec = Gem::Specification.load("vernier_rs.gemspec").dup

# Builds from the files under +root+.
def package(spec, root)
  file = File.expand_path(spec.file_name, ENV.fetch("PKG", "pkg"))
  mkdir_p File.dirname(file)
  Dir.chdir(root) { Gem::Package.build(spec, false, false, file) }
end

desc "Build the source gem into pkg/"
task(:build) { package(gemspec, ".") }

desc "Build a gem for this platform and Ruby #{RUBIES.join(", ")} into pkg/. " \
     "It installs without cargo"
task "build:native" do
  RUBIES.each { |version| sh({ "WITH_RUBY" => version }, "bin/rake compile") }
  libraries = RUBIES.map do |ruby|
    "lib/vernier_rs/#{ruby[/\A\d+\.\d+/]}/vernier_rs.#{RbConfig::CONFIG["DLEXT"]}"
  end
  spec = gemspec
  local = Gem::Platform.local
  # Plain "linux" would match musl too, and a darwin with its version only that one.
  libc = local.version || "gnu" if local.os == "linux"
  spec.platform = Gem::Platform.new([local.cpu, local.os, libc])
  spec.extensions = []
  files = spec.files.grep_v(%r{\A(Cargo\.|src/|ext/)}) + libraries
  spec.files = [*files, Notices::FILE]

  Dir.mktmpdir do |root|
    files.each do |file|
      FileUtils.mkdir_p(File.dirname("#{root}/#{file}")) && FileUtils.cp(file, "#{root}/#{file}")
    end
    File.write("#{root}/#{Notices::FILE}", Notices.text)
    package(spec, root)
  end
end
