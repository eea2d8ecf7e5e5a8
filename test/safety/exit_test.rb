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
      parked_thread("raiser") { queue.pop && main.raise("too late") }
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
      Thread.new { (queue << true) && exit!(3) }
      queue.pop
      print "ran on"
    RUBY
  end

  def test_the_middle_process_of_a_double_fork_saves_nothing
    %w[exit! exit].product(SETTINGS).each do |leave, settings|
      outcome = autorun(<<~RUBY, settings)
        print Process.wait(fork { fork { Process.kill(:KILL, Process.pid) } && #{leave} })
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
