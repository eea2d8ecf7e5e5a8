# frozen_string_literal: true

require "test_helper"

# The threads of a flusher or a window change nothing about the program's own.
class OwnThreadsTest < ProfilerTest
  PRELUDE = <<~RUBY
    def flusher(mode = :wall, interval: 30, on_flush: nil, **options)
      files = { pattern: "\#{mode}-%{index}.json" } unless on_flush
      VernierRs::Flusher.new(VernierRs::Collector.new(mode, options), interval:, on_flush:, **files.to_h).start
    end
    def window = VernierRs::Collector.new(:wall, window: 30).tap(&:start)
    def deadlock
      yield
    rescue Exception => e
      print e.message[/.*/]
    end
  RUBY
  DEADLOCK = "No live threads left. Deadlock?"

  def setup = folder

  def test_a_deadlock_raises_in_every_mode
    set_ups = ["window", "flusher(:cpu)", "flusher(:custom)", "flusher(:retained)",
               "flusher(sampling: :safepoint)", "flusher(interval: 0.02, on_flush: proc {})",
               "window; flusher(on_flush: proc {}); flusher(:retained, sample_rate: 0.01)"]
    outputs = set_ups.map do |set_up|
      Thread.new { output("#{set_up}; deadlock { Queue.new.pop }") }
    end

    assert_equal set_ups.to_h { [_1, DEADLOCK] }, set_ups.zip(outputs.map(&:value)).to_h
  end

  def test_a_deadlock_raises_while_allocations_are_sampled_in_bursts
    assert_equal DEADLOCK, output(<<~RUBY)
      flusher(allocation_interval: 500, duty_cycle: 0.05)
      flusher(:retained, sample_rate: 0.002, duty_cycle: 0.05, gc: false)
      200_000.times { Object.new }
      deadlock { Queue.new.pop }
    RUBY
  end

  def test_a_deadlock_of_locks_raises_in_a_fork_and_recording_goes_on
    assert_equal "#{DEADLOCK}true", output(<<~RUBY)
      periods = []
      flusher(interval: 0.1, on_flush: periods.method(:<<))
      Process.wait(fork do
        lock = Mutex.new.lock
        deadlock { Thread.new { lock.lock }.join }
        second_work(0.05)
        count = periods.size
        sleep 0.01 until periods.size > count + 1
        print(periods.any? { |it| it.each_sample.any? { |stack, _| stack.to_s.include?("second_work") } })
      end)
    RUBY
  end

  def test_a_program_that_waits_for_periods_is_not_deadlocked_and_gets_the_later_ones_on_time
    seconds = output(<<~RUBY).split.map(&:to_f)
      periods = Queue.new
      flusher(interval: 3, on_flush: periods.method(:<<))
      puts Thread.new { Array.new(3) { periods.pop.elapsed_seconds } }.value
    RUBY

    assert_equal 3, seconds.size
    assert_operator seconds.sum, :>, 5.9
  end

  def test_a_wait_that_only_looks_like_a_deadlock_is_still_flushed_and_never_woken
    waits = { "Thread.ignore_deadlock = true; Thread.stop" => {},
              "Ractor.new { sleep }.then { _1.respond_to?(:value) ? _1.value : _1.take }" => {},
              "Thread.new { IO.pipe { |reader, _| reader.read } }.join" => {},
              "Thread.new { sleep 600 }.join" => { "RUBY_MN_THREADS" => "1" } }
    outputs = waits.map do |wait, env|
      Thread.new { output(<<~RUBY, env:) }
        seconds = 0
        flusher(interval: 0.1, on_flush: ->(it) { exit!(0) if (seconds += it.elapsed_seconds) > 3 })
        #{wait}
        abort "woken"
      RUBY
    end

    assert_equal [""] * 4, outputs.map(&:value)
  end

  def test_the_program_joins_counts_and_kills_only_its_own_threads
    assert_equal "[1, 1, true]", output(<<~RUBY)
      periods = []
      window && flusher(interval: 0.02, on_flush: periods.method(:<<))
      Thread.new { (Thread.list - [Thread.main, Thread.current]).each(&:join) }.join
      (Thread.list + ThreadGroup::Default.list - [Thread.main]).each(&:kill).each(&:join)
      count = periods.size
      sleep 0.01 until periods.size > count + 1
      print [Thread.list.size, ThreadGroup::Default.list.size, Thread.list.first == Thread.main]
    RUBY
  end

  def test_a_flusher_starts_in_an_enclosed_group
    assert_equal "1", output(<<~RUBY)
      ThreadGroup.new.add(Thread.main).enclose
      flusher
      print Thread.list.size
    RUBY
  end

  private

  # A program that hangs is killed.
  def output(source, env: {})
    File.write(script = path("#{Thread.current.object_id}.rb"), PRELUDE + source)
    command = [RbConfig.ruby, "-W0", "-I#{ROOT}/lib", "-rvernier_rs", "-r#{ROOT}/test/support/work",
               "-e", "include Work; load ARGV.shift", script]
    outcome = run_command("timeout", "-s", "KILL", "25", *command, env:)
    outcome.status.success? ? outcome.out : "#{outcome.status}: #{outcome.err}"
  end
end
