# frozen_string_literal: true

require_relative "ext/vernier_rs/cargo_build"

# Each Ruby has its own, so that going from one to another rebuilds nothing.
CARGO_TARGET = File.expand_path("target/ruby-#{RUBY_VERSION}", __dir__)

desc "Build the extension for this Ruby"
task(:compile) { CargoBuild.install(target: CARGO_TARGET, folder: File.expand_path("lib", __dir__)) }

desc "Build the source gem into pkg/"
task :build do
  require_relative "lib/vernier_rs/version"
  mkdir_p "pkg"
  ruby "-S", "gem", "build", "vernier_rs.gemspec", "--output", "pkg/vernier_rs-#{VernierRs::VERSION}.gem"
end

task default: :test
