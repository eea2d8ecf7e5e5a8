# frozen_string_literal: true

require "test_helper"
require "pty"

# `vernier-rs run`.
class RunTest < ProfilerTest
  RUN = [RbConfig.ruby, "#{ROOT}/exe/vernier-rs", "run", "--output", "p.json"].freeze
  WAITING = "def waiting = (puts :ready; $stdout.flush; sleep); "

  def test_flags_output_and_status_pass_through
    outcome = vernier_rs("run", "--output", "my profile.json", "--interval", "1000",
                         *%w[--metadata a=1 --metadata b=x,y=z --metadata a=2 --],
                         RbConfig.ruby, "-e", "def hot = sleep(0.05); hot; puts :done; exit 3")
    result = VernierRs::Result.load(path("my profile.json"))

    assert_equal ["done\n", 3], [outcome.out, outcome.status.exitstatus]
    assert_includes outcome.err, "Kernel#sleep"
    assert_equal [1000, { a: "2", b: "x,y=z" }], result.meta.values_at(:interval, :user_metadata)
  end

  def test_the_mode_the_format_and_the_folder
    Dir.mkdir(path("out"))
    flags = %w[--mode retained --no-gc --sample-rate 0.5 --max-objects 9999 --format pprof
               --output-dir out]
    script = 'cd / && exec "$0" -e "\$kept = Array.new(1000) { 1.._1 }"'
    succeeded(vernier_rs("run", *flags, "sh", "-c", script, RbConfig.ruby))
    file, = Dir["#{folder}/out/profile-*.vernier.pb.gz"]

    assert_in_delta 1000, VernierRs::Result.load(file).by_class.dig("Range", :objects), 250
  end

  def test_forked_and_spawned_children_land_in_one_profile
    succeeded(run_command(*RUN, RbConfig.ruby, "-e", <<~RUBY, env: { "TMPDIR" => folder }))
      def forked = sleep(0.05)
      Process.wait(fork { forked; exit! 0 })
      system(RbConfig.ruby, "-e", "def spawned = sleep(0.05); spawned")
    RUBY
    pids = %w[forked spawned Kernel#system].map do |label|
      profile.threads.values.find { seconds_in(profile, label, threads: [_1]).positive? }[:pid]
    end

    assert_equal [3, ["p.json"]], [pids.uniq.size, Dir.children(folder)]
  end

  def test_a_child_that_outlives_the_command_writes_its_own_file
    program = "def late = sleep(0.03); fork { sleep 0.01 until File.exist?('p.json'); late }"
    succeeded(run_command(*RUN, RbConfig.ruby, "-e", program))

    assert_profile_of "Object#late", path((Dir.children(folder) - ["p.json"]).first)
  end

  def test_sigterm_reaches_the_command_and_still_gives_a_profile
    status = running("#{WAITING}waiting") { |pid| Process.kill(:TERM, pid) }

    assert_equal Signal.list["TERM"], status.termsig
    assert_profile_of "Object#waiting", path("p.json")
  end

  def test_ctrl_c_arrives_once_and_the_terminal_is_the_commands
    program = "#{WAITING}count = 0; trap('INT') { count += 1 }; Thread.new { waiting }; " \
              "sleep 0.01 while count.zero?; sleep 0.3; " \
              "exit(count + ([$stdin, $stdout].all?(&:tty?) ? 10 : 0))"
    command = [*RUN, "--quiet", RbConfig.ruby, "-e", program]
    PTY.spawn(CLEAN, *command, chdir: folder) do |screen, keys, pid|
      Timeout.timeout(60) { screen.gets("ready") }
      keys.write("\x03")

      assert_equal 11, reap(pid).exitstatus
    end
    assert_profile_of "Object#waiting", path("p.json")
  end

  def test_a_toggled_profile_is_written_while_the_command_goes_on
    running("#{WAITING}waiting", "--signal", "USR2") do |pid|
      sleep 0.05
      Process.kill(:USR2, pid)
      Timeout.timeout(60) { sleep 0.05 until File.exist?(path("p.json")) }

      assert_profile_of "Object#waiting", path("p.json")
      Process.kill(:TERM, pid)
    end
    assert_equal ["p.json"], Dir.children(folder)
  end

  def test_a_later_toggled_profile_joins_the_first_and_leaves_no_copy
    script = 'def early = sleep(0.05); def late = sleep(0.05); early; Process.kill(:USR2, $$)
              sleep 0.02 until File.exist?("p.json"); Process.kill(:USR2, $$)
              sleep 0.02 until VernierRs.const_get(:Autorun).running?; late'
    succeeded(vernier_rs(*%w[run --signal USR2 -o p.json --], RbConfig.ruby, "-e", script))

    assert_equal ["p.json"], Dir.children(folder)
    %w[early late].each { assert_profile_of "Object##{_1}", path("p.json") }
  end

  def test_bundle_exec_without_the_gem_from_a_path_with_spaces
    FileUtils.mkdir_p(path("my gems"))
    FileUtils.cp_r(["#{ROOT}/lib", "#{ROOT}/exe"], path("my gems"))
    File.write(path("Gemfile"), "")
    bundled = [RbConfig.ruby, "-S", "bundle", "exec",
               RbConfig.ruby, "-e", "def bundled = sleep(0.05); bundled if defined?(Bundler)"]
    succeeded(run_command(RbConfig.ruby, path("my gems/exe/vernier-rs"), *RUN.drop(2), *bundled))

    assert_profile_of "Object#bundled", path("p.json")
  end

  def test_it_says_why_there_is_no_profile
    { %w[true] => [0, "no Ruby ran"],
      [RbConfig.ruby, "-e", "Process.kill(:KILL, $$)"] => [nil, "Ruby was killed"] }
      .each do |command, (status, message)|
        outcome = run_command(*RUN, *command)

        assert_includes outcome.err, message
        assert_equal [status, []],
                     [outcome.status.exitstatus&.then { _1 unless _1 == 137 }, Dir.children(folder)]
      end
  end

  def test_profiles_that_cannot_be_written_are_kept
    Dir.mkdir(path("gone"))
    env = { "TMPDIR" => folder }
    outcome = vernier_rs("run", "-o", "gone/p.json", RbConfig.ruby, "-e", "Dir.rmdir('gone')", env:)

    spool = outcome.err[/are still in (.*)/, 1]
    assert_equal [2, 1], [outcome.status.exitstatus, Dir["#{spool}/*.json.gz"].size]
  end

  def test_a_ruby_that_starts_midway_is_never_refused
    Dir.mkdir(path("out"))
    script = 'rmdir out; "$0" -e "def hot = sleep(0.03); hot"; mkdir out; ' \
             'VERNIER_INTERVAL=x "$0" -e "puts :ran"'
    outcome = succeeded(vernier_rs("run", "-o", "out/p.json", "sh", "-c", script, RbConfig.ruby))

    assert_equal "ran\n", outcome.out
    assert_includes outcome.err, "isn't profiled: VERNIER_INTERVAL must be"
    assert_profile_of "Object#hot", path("out/p.json")
  end

  def test_a_mistake_gets_one_clear_line
    mistakes = {
      [] => [2, "no command given"],
      %w[walk] => [2, 'unknown command "walk"'],
      %w[run] => [2, "run needs a command"],
      %w[run --nope true] => [2, "invalid option: --nope"],
      %w[run --interval 1 true] => [2, "--interval must be"],
      %w[run --output a/b true] => [2, "--output must be"],
      %w[run --metadata a true] => [2, "--metadata must be"],
      %w[run --start-paused true] => [2, "--start-paused needs"],
      %w[run no-such-program] => [127, "can't run \"no-such-program\""]
    }
    mistakes.each do |arguments, (status, message)|
      outcome = vernier_rs(*arguments)

      assert_operator outcome.err, :start_with?, "vernier-rs: #{message}"
      assert_equal status, outcome.status.exitstatus
    end
  end

  def test_help_and_version
    assert_equal "#{VernierRs::VERSION}\n", succeeded(vernier_rs("--version")).out
    %w[run view diff merge convert].each do |name|
      assert_match(/\AUsage: vernier-rs #{name} .*--/m, succeeded(vernier_rs(name, "--help")).out)
    end
  end

  private

  def profile = @profile ||= VernierRs::Result.load(path("p.json"))

  # Yields once the program has said that it is ready, and returns how the command ended.
  def running(program, *flags)
    IO.pipe do |reader, writer|
      pid = spawn(CLEAN, *RUN, *flags, RbConfig.ruby, "-e", program,
                  chdir: folder, out: writer, err: File::NULL)
      Timeout.timeout(60) { reader.gets }
      sleep 0.05
      yield pid
      reap(pid)
    end
  end
end
