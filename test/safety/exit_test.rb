# frozen_string_literal: true

require "test_helper"

# A profiled process leaves as it would have, and its profile is whole.
class ExitTest < ProfilerTest
  # Autorun with one file, and with a flusher.
  SETTINGS = [{}, { "VERNIER_FLUSH_INTERVAL" => "60" }].freeze

  def test_another_thread_cannot_cancel_exit_bang
    assert_final <<~RUBY
      at_exit { print "at_exit ran" }
      main, queue = Thread.current, Queue.new
      parked_thread("raiser") { queue.pop; main.raise("too late") }
      first_work(0.05)
      begin
        queue << true
        exit!(3)
      rescue RuntimeError
        print "survived"
      end
    RUBY
  end

  def test_no_other_thread_runs_after_exit_bang
    assert_final <<~RUBY
      first_work(0.05)
      queue = Queue.new
      Thread.new { queue << true; exit!(3) }
      queue.pop
      print "ran on"
    RUBY
  end

  def test_a_thread_goes_on_until_it_has_released_a_lock_that_the_sink_needs
    %w[Mutex Monitor].each do |kind|
      outcome = run_script(<<~RUBY, "-rmonitor")
        lock = #{kind}.new
        parked_thread("holder") do
          lock.synchronize { sleep 0.3 }
          STDOUT.syswrite("ran on")
        end
        sink = ->(_) { lock.synchronize { STDOUT.syswrite("delivered") } }
        VernierRs::Flusher.new(VernierRs::Collector.new(:wall), on_flush: sink).start
        exit!(3)
      RUBY

      assert_equal [3, "delivered"], [outcome.status.exitstatus, outcome.out]
    end
  end

  def test_a_profile_with_an_out_is_saved_however_the_process_is_left
    ["exit!(0)", "exec('true')", "Process.daemon(true, true); exit!(0)"].each do |leave|
      FileUtils.rm_f(path("left.json"))
      succeeded(run_script("VernierRs.profile(out: 'left.json') { first_work; #{leave} }"))
      result = VernierRs::Result.load(path("left.json"))

      assert_operator seconds_in(result, "first_work"), :>, 0.2, leave
    end
  end

  def test_a_profile_with_an_out_is_whole_after_a_failed_exec
    succeeded(run_script(<<~RUBY))
      VernierRs.profile(out: "whole.json") { first_work; (exec("/no/such") rescue second_work) }
    RUBY
    result = VernierRs::Result.load(path("whole.json"))

    %w[first_work second_work].each { assert_operator seconds_in(result, _1), :>, 0.2 }
  end

  def test_a_flusher_that_is_stopped_during_a_failing_exec_stays_stopped
    outcome = run_script(<<~RUBY)
      is_saving, may_go_on = Array.new(2) { Queue.new }
      on_flush = proc { is_saving.push(1) && may_go_on.pop }
      flusher = VernierRs::Flusher.new(VernierRs::Collector.new(:wall), on_flush:).start
      leaver = Thread.new { exec("/no/such") rescue nil }
      is_saving.pop
      stopper = parked_thread("stopper") { flusher.stop }
      may_go_on.close
      [leaver, stopper].each(&:join)
      p flusher
    RUBY

    assert_includes succeeded(outcome).out, "not running"
  end

  def test_a_signal_during_the_save_before_exec_still_ends_the_process
    outcome = run_script(<<~RUBY)
      signals = [:TERM]
      sink = ->(_) { signals.pop&.then { Process.kill(_1, Process.pid) }; sleep 0.5 }
      VernierRs::Flusher.new(VernierRs::Collector.new(:wall), on_flush: sink).start
      exec "echo", "survived"
    RUBY

    assert_equal [Signal.list["TERM"], ""], [outcome.status.termsig, outcome.out]
  end

  def test_a_daemon_leaves_the_collectors_own_file_to_its_parent
    outcome = run_script(<<~RUBY)
      collector = VernierRs::Collector.new(:wall, out: "p.json")
      VernierRs::Flusher.new(collector, on_flush: ->(_) {}).start
      print Process.pid
      $stdout.flush
      Process.daemon(true, true)
    RUBY

    assert_equal Integer(succeeded(outcome).out), VernierRs::Result.load(path("p.json")).pid
  end

  def test_a_child_that_works_before_it_forks_is_no_middle_process
    succeeded(autorun(<<~RUBY))
      Process.wait(fork do
        first_work(0.01) while cpu_now < 0.1
        fork { Process.kill(:KILL, Process.pid) }
      end)
    RUBY

    assert_equal 2, Dir.children(folder).size
  end

  def test_the_middle_process_of_a_double_fork_saves_nothing
    %w[exit! exit].product(SETTINGS).each do |leave, settings|
      outcome = autorun(<<~RUBY, settings)
        print Process.wait(fork { fork { Process.kill(:KILL, Process.pid) }; #{leave} })
      RUBY
      files = Dir.children(folder)

      assert_equal 1, files.size, "#{files} beside #{succeeded(outcome).out}"
      File.delete(path(files.first))
    end
  end

  def test_a_child_that_waits_for_its_own_child_is_no_middle_process
    succeeded(autorun("Process.wait(fork { Process.wait(fork { first_work(0.02) }) })"))

    assert_equal 3, Dir.children(folder).size
  end

  def test_a_standard_error_that_is_full_closed_or_broken_never_holds_up_an_exit
    full = "reader, writer = IO.pipe; " \
           "nil until writer.write_nonblock('x' * 4096, exception: false) == :wait_writable; " \
           "writer.nonblock = false; $stderr.reopen(writer); $kept = reader"
    broken = "trap(:PIPE, 'SYSTEM_DEFAULT'); IO.pipe { |_, writer| $stderr.reopen(writer) }"
    [full, broken, "$stderr.close"].product(%w[exit exit!]).each do |set_up, leave|
      outcome = autorun("require 'io/nonblock'; #{set_up}; first_work(0.05); #{leave}(3)")

      assert_equal 3, outcome.status.exitstatus, "#{leave} after #{set_up}"
      assert_saved "first_work"
    end
  end

  def test_autorun_holds_a_program_that_runs_in_an_older_at_exit_block
    File.write(path("runner.rb"), "at_exit { first_work(0.05); at_exit { second_work(0.05) } }")
    SETTINGS.each do |settings|
      succeeded(autorun("", settings, "-r./runner"))

      assert_saved "first_work", "second_work"
    end
  end

  def test_a_slow_request_in_an_older_at_exit_block_is_saved
    succeeded(run_script(<<~RUBY))
      app = VernierRs::Middleware.new(->(env) { [200, {}, [first_work(env["work"]).to_s]] },
                                      slower_than: 0.5, output_dir: ".")
      serve = lambda do |work|
        body = app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/", "work" => work).last
        body.close if body.respond_to?(:close)
      end
      at_exit { serve.call(0.6) }
      serve.call(0)
    RUBY

    assert_saved "first_work"
  end

  def test_autorun_saves_after_the_program_has_used_up_its_descriptors
    SETTINGS.each do |settings|
      succeeded(autorun(<<~RUBY, settings))
        Process.setrlimit(:NOFILE, 64)
        first_work(0.05)
        $files = []
        begin
          loop { $files << File.open(File::NULL) }
        rescue Errno::EMFILE
          second_work(0.05)
        end
      RUBY

      assert_saved "first_work", "second_work"
    end
  end

  private

  def autorun(program, settings = {}, *earlier)
    run_ruby("-r#{ROOT}/test/support/work", *earlier, "-rvernier_rs/autorun",
             "-e", "include Work; $stdout.sync = true", "-e", program,
             env: { "VERNIER_OUTPUT_DIR" => folder, **settings })
  end

  def assert_final(program)
    SETTINGS.each do |settings|
      outcome = autorun(program, settings)

      assert_equal [3, ""], [outcome.status.exitstatus, outcome.out]
      assert_saved "first_work"
    end
  end

  # It removes the file.
  def assert_saved(*labels)
    files = Dir[path("*.gz")]

    assert_equal 1, files.size
    labels.each { |label| assert_profile_of label, files.first }
    File.delete(files.first)
  end
end
