# frozen_string_literal: true

require "shellwords"
require_relative "cargo_build"

CargoBuild.check_requirements

script = "folder = File.expand_path(ARGV[0]); " \
         "CargoBuild.with_target { |target| CargoBuild.install(target:, folder:) }"
command = [RbConfig.ruby, "-r#{__dir__}/cargo_build.rb", "-e", script].shelljoin.gsub("$", "$$")

File.write("Makefile", <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG["sitearchdir"]}

  .PHONY: all clean install
  all clean:
  install:
  \t#{command} "$(DESTDIR)$(sitearchdir)"
MAKE
