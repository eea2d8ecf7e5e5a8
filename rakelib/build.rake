# frozen_string_literal: true

require "rubygems/package"
require "tmpdir"
require_relative "support/notices"

RUBIES = %w[3.3.6 3.4.8 4.0.6].freeze
CPUS = %w[x86_64 aarch64].freeze

def gemspec = Gem::Specification.load("vernier_rs.gemspec").dup

# Builds from the files under +root+.
def package(spec, root)
  file = File.expand_path(spec.file_name, ENV.fetch("PKG", "pkg"))
  mkdir_p File.dirname(file)
  Dir.chdir(root) { Gem::Package.build(spec, false, false, file) }
end

desc "Build the source gem into pkg/"
task(:build) { package(gemspec, ".") }

desc "Build the gems for Linux on CPUS=#{CPUS.join(",")} into pkg/. They install without cargo"
task "build:native" do
  ENV.fetch("CPUS", CPUS.join(",")).split(",").each do |cpu|
    spec = gemspec
    # Plain "linux" would match musl too.
    spec.platform = Gem::Platform.new([cpu, "linux", "gnu"])
    spec.extensions = []
    Dir.mktmpdir do |root|
      spec.files.grep_v(%r{\A(Cargo\.|src/|ext/)}).each do |file|
        FileUtils.mkdir_p(File.dirname("#{root}/#{file}")) && FileUtils.cp(file, "#{root}/#{file}")
      end
      sh "bin/cross-build", cpu, "#{root}/lib"
      File.write("#{root}/#{Notices::FILE}", Notices.text)
      spec.files = Dir.glob("**/*", base: root).select { File.file?("#{root}/#{_1}") }
      package(spec, root)
    end
  end
end
