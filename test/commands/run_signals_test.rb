# frozen_string_literal: true

require "test_helper"
require "pty"
require "shellwords"

# `vernier-rs run` between a command and whoever signals it.
class RunSignalsTest < ProfilerTest
  RUN = [RbConfig.ruby, "#{ROOT}/exe/vernier-rs", "run", "--quiet", "-o", "p.json"].freeze
  SIGNALS = %w[HUP INT QUIT USR1 USR2 ALRM ABRT PIPE TTIN TTOU TSTP CONT WINCH TERM].freeze

  # Prints its id, and then the name of each signal that it gets.
  REPORTER = <<~RUBY.freeze
    #{[*SIGNALS, "URG"]}.each { |name| trap(name) { $stdout.syswrite(name + "\\n") } }
    $stdout.syswrite(Process.pid.to_s + "\\n")
    $stdin.read
  RUBY

  def test_each_signal_arrives_once_whether_it_was_sent_to_the_process_or_to_its_group
    running(REPORTER) do |run|
      SIGNALS.product([run.pid, -run.pid, run.pid]) do |name, target|
        assert_equal [name], arrivals(run) { Process.kill(name, target) }, "to #{target}"
      end
    end
  end

  def test_a_command_in_a_group_of_its_own_gets_the_first_groups_signals
    running("Process.setpgid(0, 0); #{REPORTER}") do |run|
      assert_equal ["TERM"], arrivals(run) { Process.kill(:TERM, -run.pid) }
    end
  end

  def test_an_ignored_signal_is_inherited_and_is_passed_on_all_the_same
    program = "abort unless trap('HUP', 'IGNORE') == 'IGNORE'; #{REPORTER}"
    running(program, "sh", "-c", 'trap "" HUP; exec "$@"', "sh") do |run|
      arrivals(run) { Process.kill(:USR1, run.pid) }

      assert_equal ["HUP"], arrivals(run) { Process.kill(:HUP, run.pid) }
    end
  end

  def test_it_stops_with_the_command_and_goes_on_whichever_of_them_is_continued
    running("#{REPORTER.sub('"TSTP", ', "")}; exit 3") do |run, command|
      [[:TSTP, run.pid], [:TSTP, -run.pid], [:STOP, command], [:STOP, -run.pid]]
        .product([run.pid, -run.pid]).push([[:STOP, command], command]).each do |stop, continued|
          Process.kill(*stop)

          assert_equal Signal.list[stop.first.to_s],
                       Process.wait2(run.pid, Process::WUNTRACED).last.stopsig
          assert_equal ["CONT"], arrivals(run) { Process.kill(:CONT, continued) }
        end
      run.close_write

      assert_equal 3, reap(run.pid).exitstatus
    end
  end

  def test_a_sigkill_ends_the_command_too
    running("#{REPORTER}sleep") do |run|
      Process.kill(:USR1, run.pid)
      run.gets
      Process.kill(:KILL, run.pid)

      assert_equal "", run.read
    end
  end

  def test_a_shell_can_stop_and_continue_a_pipeline_that_reads_the_terminal
    File.write(path("echo.rb"), '$stdout.sync = true; puts "ready"; loop { puts gets.upcase }')
    in_a_shell do |type|
      type.call("#{Shellwords.join([*RUN, RbConfig.ruby, "echo.rb"])} | cat\n", "ready")
      type.call("one\n", "ONE")
      type.call("\x1a", "Stopped")
      type.call("bg; wait; jobs -l\n", "tty input")
      type.call("fg\ntwo\n", "TWO")
      type.call("\x03", "prompt>")
    end

    assert_path_exists path("p.json")
  end

  private

  def running(program, *prefix)
    command = [CLEAN.merge("TMPDIR" => folder), *prefix, *RUN, RbConfig.ruby, "-e", program]
    IO.popen(command, "r+", chdir: folder, pgroup: true) do |run|
      Timeout.timeout(60) { yield run, Integer(run.gets) }
    rescue Exception # rubocop:disable Lint/RescueException
      Process.kill(:KILL, -run.pid)
      raise
    end
  end

  # Signals are passed on in their order, so a second copy would come before the last URG.
  def arrivals(run)
    yield
    names = [run.gets(chomp: true)]
    2.times do
      Process.kill(:URG, run.pid)
      names.concat(run.gets("URG\n", chomp: true).split)
    end
    names
  end

  # Yields a lambda that types some keys, and waits for some text.
  def in_a_shell
    env = CLEAN.merge("PS1" => "prompt>", "LC_ALL" => "C", "HISTFILE" => "")
    # Tests that a script runs in the background inherit an ignored SIGINT.
    shell = 'trap(:INT, "SYSTEM_DEFAULT"); exec(*%w[bash --norc --noediting -i])'
    PTY.spawn(env, RbConfig.ruby, "-e", shell, chdir: folder) do |screen, keys, pid|
      yield ->(text, awaited) { keys.write(text) && Timeout.timeout(60) { screen.gets(awaited) } }
    ensure
      Process.kill(:HUP, pid)
      reap(pid)
    end
  end
end
