# frozen_string_literal: true

require "test_helper"

# What the tests and the bin/ scripts do on a machine that lacks something.
class SetUpTest < ProfilerTest
  SUITE = <<~RUBY
    class SampleTest < ProfilerTest
      only_if false
      def test_for_another_system = flunk

      def test_go = pprof("p.pb.gz")

      def test_node_in_a_child = isolated { browse("") }

      only_if true
      def test_for_this_system = pass
    end
    ENV["PATH"] = ""
  RUBY

  # Shell functions stand in for sudo and apt, and bash takes EUID from its environment.
  INSTALL = <<~SH
    source "$0/bin/toolchain.sh"
    sudo() { echo "sudo $*" >&2; }
    apt-get() { :; }
    from_apt tmux
  SH

  def test_a_missing_tool_is_a_skip_with_its_reason
    output = succeeded(run_suite("CI" => nil)).out

    assert_match(/^3 runs, .* 0 failures, 0 errors, 2 skips/, output)
    assert_equal %w[go node], output.scan(/^(\w+) isn't on the PATH/).flatten.sort
  end

  def test_in_ci_a_skip_is_a_failure
    outcome = run_suite("CI" => "true")

    refute_predicate outcome.status, :success?
    assert_match(/^3 runs, .* 2 failures, 0 errors, 0 skips/, outcome.out)
  end

  def test_sudo_runs_only_when_it_is_allowed
    refused, allowed = [nil, "1"].map do |answer|
      run_command("bash", "-c", INSTALL, ROOT, env: { "EUID" => "1000", "ALLOW_SUDO" => answer })
    end

    refute_predicate refused.status, :success?
    assert_match(/\ARun `sudo apt-get install tmux` and try again.*\n\z/, refused.err)
    assert_match(/^sudo .*apt-get install .* tmux$/, succeeded(allowed).err)
  end

  private

  def run_suite(env) = run_ruby("-I#{ROOT}/test", "-rtest_helper", "-e", SUITE, "--", "-v", env:)
end
