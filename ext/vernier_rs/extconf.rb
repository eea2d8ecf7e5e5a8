# frozen_string_literal: true

require "shellwords"
require_relative "cargo_build"

CargoBuild.check_cargo

# The build folder takes hundreds of megabytes, so it doesn't outlive the build.
script = "Dir.mktmpdir { |target| CargoBuild.install(target:, folder: File.expand_path(ARGV[0])) }"
command = [RbConfig.ruby, "-rtmpdir", "-r#{__dir__}/cargo_build.rb", "-e", script]
          .shelljoin.gsub("$", "$$")

File.write("Makefile", <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG["sitearchdir"]}

  .PHONY: all clean install
  all clean:
  install:
  \t#{command} "$(DESTDIR)$(sitearchdir)"
MAKE
