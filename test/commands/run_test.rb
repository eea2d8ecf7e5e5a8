# frozen_string_literal: true

require "test_helper"

# `ruby -r vernier_rs/autorun`, and `vernier-rs run`, which sets it up.
class RunTest < ProfilerTest
  PROGRAM = "def hot = (i = 0; i += 1 while i < 20_000_000); Thread.new { hot }.join; puts :done"

  def test_autorun_writes_a_profile_and_names_the_hottest_method
    outcome = succeeded(run_ruby("-rvernier_rs/autorun", "-e", PROGRAM))
    file = path(Dir.children(folder).first)

    assert_match(/profile-\d{8}-\d{6}-\d+\.vernier\.json\.gz\z/, file)
    assert_profile_of "Object#hot", file
    assert_match(/hottest methods\n.*Object#hot  -e:1\n.*#{Regexp.escape(file)}/m, outcome.err)
    assert_equal "done\n", outcome.out
  end

  def test_autorun_reads_its_variables
    env = { "VERNIER_OUTPUT" => "p.json", "VERNIER_INTERVAL" => "2000", "VERNIER_QUIET" => "1" }

    assert_empty succeeded(run_ruby("-rvernier_rs/autorun", "-e", "Dir.chdir('/')", env:)).err
    assert_in_delta 2.0, read_profile(path("p.json")).dig("meta", "interval")
  end

  def test_a_bad_variable_is_named_and_the_program_does_not_run
    { "VERNIER_INTERVAL" => "fast", "VERNIER_OUTPUT_DIR" => "absent", "VERNIER_SAMPLING" => "x" }.each do |name, value|
      outcome = run_ruby("-rvernier_rs/autorun", "-e", "puts :ran", env: { name => value })

      assert_match(/\Avernier_rs: #{name} must be .*#{value}/, outcome.err)
      assert_equal ["", 1], [outcome.out, outcome.status.exitstatus]
    end
  end

  def test_run_passes_on_flags_output_and_status
    outcome = vernier_rs("run", "--output", "my profile.json", "--interval", "1000", "--", RbConfig.ruby, "-e",
                         "#{PROGRAM}; exit 3")

    assert_equal ["done\n", 3], [outcome.out, outcome.status.exitstatus]
    assert_includes outcome.err, "Object#hot"
    assert_in_delta 1.0, read_profile(path("my profile.json")).dig("meta", "interval")
  end

  def test_children_never_overwrite_the_parents_profile
    program = "Process.wait(fork {}); system(RbConfig.ruby, '-e', 'def child = sleep(0.05); child'); #{PROGRAM}"
    succeeded(vernier_rs("run", "--output", "p.json", RbConfig.ruby, "-e", program))
    others = Dir.children(folder) - ["p.json"]

    assert_profile_of "Object#hot", path("p.json")
    assert_equal 1, others.size
    assert_profile_of "Object#child", path(others.first)
  end

  def test_a_mistake_gets_one_clear_line
    { [] => [2, "no command given"], %w[walk] => [2, 'unknown command "walk"'], %w[run] => [2, "run needs a command"],
      %w[run --nope true] => [2, "invalid option: --nope"], %w[run --interval 1 true] => [2, "--interval must be"],
      %w[run --output a/b true] => [2, "the output must be"],
      %w[run no-such-program] => [127, "can't run \"no-such-program\""] }.each do |arguments, (status, message)|
      outcome = vernier_rs(*arguments)

      assert_operator outcome.err, :start_with?, "vernier-rs: #{message}"
      assert_equal status, outcome.status.exitstatus
    end
  end

  def test_help_and_version
    assert_equal "#{VernierRs::VERSION}\n", succeeded(vernier_rs("--version")).out
    assert_includes succeeded(vernier_rs("run", "--help")).out, "--interval"
  end
end
