# frozen_string_literal: true

require "open3"
require "rbconfig"

# Runs whole programs, in the test's folder.
module Programs
  ROOT = File.expand_path("../..", __dir__)
  Outcome = Struct.new(:out, :err, :status)

  # What Bundler and the type checker put in the environment is no part of a user's.
  CLEAN = ENV.keys.grep(/\A(BUNDLE|RUBYOPT|RUBYLIB|RBS_|VERNIER_|COLUMNS)/)
             .grep_v(/\AVERNIER_RS_(INTERNALS|LINUX)\z/)
             .to_h { |name| [name, nil] }.freeze

  def run_command(*command, env: {})
    need(command.first) if Tools::OPTIONAL.key?(command.first)
    out, err, status =
      Open3.capture3(CLEAN.merge(env), "timeout", "-s", "KILL", "900", *command, chdir: folder)
    Outcome.new(out.force_encoding("UTF-8"), err.force_encoding("UTF-8"), status)
  end

  def run_ruby(*arguments, env: {}) = run_command(RbConfig.ruby, "-I#{ROOT}/lib", *arguments, env:)

  # Runs source that may use the profiler and Work.
  def run_script(source, *flags, env: {})
    run_ruby(*flags, "-rvernier_rs", "-r#{__dir__}/work", "-e", "include Work", "-e", source, env:)
  end

  # The numbers that a script prints. It may use Readings too.
  def figures(source)
    outcome = run_script("include Readings; #{source}", "-W0", "-r#{__dir__}/readings")
    succeeded(outcome).out.split.map(&:to_f)
  end

  # Compiles a shared library in the test's folder, and returns its path.
  def c_library(name, source)
    File.write(path("#{name}.c"), source)
    succeeded(run_command(*%W[cc -shared -fPIC #{name}.c -o lib#{name}.so]))
    path("lib#{name}.so")
  end

  def vernier_rs(*arguments, env: {})
    run_command(RbConfig.ruby, "#{ROOT}/exe/vernier-rs", *arguments, env:)
  end

  def succeeded(outcome)
    assert_predicate outcome.status, :success?, "#{outcome.status.inspect}\n#{outcome.err.scrub}"
    outcome
  end
end
