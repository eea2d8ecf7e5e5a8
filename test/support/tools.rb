# frozen_string_literal: true

require_relative "programs"

# Skips a test that needs a program which the gem's own build doesn't.
module Tools
  # Each program, and the names that it may have on the PATH.
  OPTIONAL = { "go" => %w[go], "node" => %w[node], "tmux" => %w[tmux],
               "chromium" => %w[chromium chromium-browser google-chrome] }.freeze
  OLDEST_NODE = 24

  # Where `npm ci` puts its commands. bin/rake has put its own copies on the PATH.
  ENV["PATH"] = "#{ENV.fetch("PATH")}:#{Programs::ROOT}/node_modules/.bin"

  def need(program)
    skip "#{program} isn't on the PATH" if OPTIONAL.fetch(program).none? { on_path?(_1) }
  end

  def need_npm_packages
    version = succeeded(run_command("node", "--version")).out[/\d+/].to_i
    skip "Node #{version} is too old for the npm packages" if version < OLDEST_NODE
    skip "the npm packages aren't installed; run `npm ci`" unless on_path?("profiler-cli")
  end

  # The environment of a program that is to use jemalloc, which then keeps what is freed.
  def jemalloc
    library = Dir["/usr/lib*/{,*/}libjemalloc.so.2"].first or skip "jemalloc isn't installed"
    { "LD_PRELOAD" => library, "MALLOC_CONF" => "dirty_decay_ms:-1" }
  end

  def need_yjit = defined?(RubyVM::YJIT) || skip("this Ruby has no YJIT")

  private

  def on_path?(name)
    ENV.fetch("PATH").split(":").map { File.join(_1, name) }
       .any? { File.file?(_1) && File.executable?(_1) }
  end
end
