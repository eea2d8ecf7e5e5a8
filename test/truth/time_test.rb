# frozen_string_literal: true

require "test_helper"

# Each program times its own parts, and the profile must agree.
class TimeTest < ProfilerTest
  def test_two_methods_get_their_shares
    first = second = 0
    result = VernierRs.profile do
      10.times do
        first += timed { first_work(0.07) }
        second += timed { second_work(0.03) }
      end
    end

    assert_time first, seconds_in(result, "first_work")
    assert_time second, seconds_in(result, "second_work")
    assert_whole result
  end

  def test_work_in_step_with_the_interval_gets_its_share
    first = 0
    result = VernierRs.profile(interval: 4000) do
      repeat_for(2) do
        cycle = now.floor(3).then { |time| time - (time % 0.004) }
        first += timed { first_work(cycle + 0.002 - now) }
        second_work(cycle + 0.004 - now)
      end
    end

    assert_time first, seconds_in(result, "first_work"), share: 0.3
  end

  # From 5 ms on, only the kernel's ticks can signal a thread, and most runs fall between two. The
  # long runs vary, or the loop could keep step with those ticks.
  def test_short_runs_beside_long_ones_get_their_share_at_a_long_interval
    first = second = overslept = 0
    result = VernierRs.profile(interval: 5000) do
      repeat_for(4) do
        10.times do
          first += timed { first_work(0.0001) }
          overslept += [timed { sleep(0.0002) } - 0.0005, 0].max
        end
        second += timed { second_work(rand * 0.002) }
      end
    end

    assert_timer_sampled first, result, "first_work", overslept
    assert_timer_sampled second, result, "second_work", overslept
  end

  # A busy kernel starts each thread at one of its ticks, so the work begins at a random time.
  def test_threads_that_live_for_less_than_a_long_interval_are_sampled
    took = 0
    work = proc { second_work(rand * 0.004).then { timed { first_work(0.001) } } }
    result = VernierRs.profile(interval: 5000) { repeat_for(3) { took += Thread.new(&work).value } }

    assert_timer_sampled took, result, "first_work"
  end

  def test_gc_time_goes_to_the_stack_that_caused_it
    result, = profile_timed { collect_garbage || first_work(0.1) }
    paused = markers(result.main_thread, "GC pause").sum { |marker| marker[3] - marker[2] } / 1e9

    assert_operator paused, :>, 0.2
    assert_time paused, seconds_in(result, "collect_garbage", state: IN_GC)
    assert_whole result
  end

  def test_a_long_c_call_that_holds_the_gvl_is_running
    numbers = (1..300_000).to_a.shuffle
    result, took = profile_timed { repeat_for(0.4) { numbers.sort } }

    assert_time took,
                seconds_in(result, "Array#sort") - seconds_in(result, "Array#sort", state: BLOCKED)
  end

  def test_waits_shorter_than_the_interval_add_up
    waited = 0
    result = VernierRs.profile(interval: 1000) do
      repeat_for(1.5) { (waited += timed { sleep 0.0001 }) && spin(0.0002) }
    end

    slept = seconds_in(result, "Kernel#sleep", threads: [result.main_thread])
    assert_time waited, slept, share: 0.3
    assert_whole result
  end

  def test_a_thread_parked_before_the_start_shows_where_it_waits
    queue = Queue.new
    threads = [parked_thread("never") { sleep }, parked_thread("woken") { queue.pop }]
    result, took = profile_timed { sleep(0.2) && queue.push(1) && threads.last.join }

    never = thread_named(result, "never")
    assert_time took, seconds_in(result, "Kernel#sleep", threads: [never], state: BLOCKED)
    assert_time took, seconds_in(result, "Queue#pop", threads: [thread_named(result, "woken")])
    result.threads.each_value { |thread| assert_whole result, thread }
  ensure
    threads.each { _1.kill.join }
  end

  def test_of_two_busy_threads_one_is_always_waiting_for_the_gvl
    done = false
    rival = named_thread("rival") { second_work(0.001) until done }
    result, took = profile_timed { first_work(0.8) }
    both = [result.main_thread, thread_named(result, "rival")]

    assert_time took, seconds_in(result, threads: both, state: STALLED), share: 0.2
    assert_equal 0, seconds_in(result, "second_work", threads: both.first(1))
    assert_equal 0, seconds_in(result, "first_work", threads: both.last(1))
  ensure
    done = true
    rival.join
  end

  # The main thread keeps the GVL, in C code, from before the other's IO ends until the stop.
  needs :bursts
  def test_a_thread_that_is_back_from_io_before_the_start_is_waiting_for_the_gvl
    stalled, blocked = figures(<<~RUBY)
      require "#{ROOT}/test/support/libc"
      VernierRs.profile { Libc.usleep(1, gvl: true) }
      Thread.current.priority = 3
      reader, _writer = IO.pipe
      waiter = parked_thread("waiter") { reader.wait_readable(0.05) }
      Libc.usleep(200_000, gvl: true)
      collector = VernierRs::Collector.new(:wall).tap(&:start)
      Libc.usleep(100_000, gvl: true)
      puts collector.snapshot.time_breakdown(thread: waiter).values_at(:gvl_wait, :blocked)
    RUBY

    assert_operator stalled, :>=, blocked
  end

  def test_a_thread_that_has_ended_keeps_its_name_and_gains_nothing
    result = VernierRs.profile do
      parked_thread("killed") { sleep }.tap { sleep 0.1 }.kill.join
      sleep 0.3
    end
    thread = thread_named(result, "killed")

    assert_operator thread[:stopped_at] - thread[:started_at], :<,
                    (result.elapsed_seconds - 0.29) * 1e9
    assert_whole result, thread
  end

  def test_time_goes_to_the_fiber_that_runs
    fiber = Fiber.new { loop { Fiber.yield(timed { first_work(0.03) }) } }
    inside = 0
    result = VernierRs.profile { 10.times { (inside += fiber.resume) && second_work(0.02) } }

    assert_time inside, seconds_in(result, "first_work")
  end

  def test_work_after_a_long_idle_spell_is_sampled
    took = nil
    result = VernierRs.profile { sleep(0.3) && (took = timed { first_work }) }

    assert_time took, seconds_in(result, "first_work")
  end

  def test_a_stack_that_is_too_deep_keeps_its_leaf_and_says_so
    result, took = profile_timed(interval: 2000) { nested(5000) { first_work } }
    deep = result.main_thread[:samples].uniq.map { labels(result, _1) }
                 .select { _1.include?("Work#first_work") }

    assert_equal ["(truncated)"], deep.map(&:last).uniq
    assert_time took, seconds_in(result, "first_work")
  end

  def test_compiled_code_gets_its_share
    output = succeeded(run_script(<<~RUBY, "--yjit")).out
      def count = 2000.times.sum { |number| number ^ 5 }
      def hot = repeat_for(0.5) { count }
      took = nil
      result = VernierRs.profile(interval: 200) { took = timed { hot }; spin(0.2) }
      ticks = result.each_sample.sum { |stack, weight| stack.to_s.include?("#hot") ? weight : 0 }
      puts took, ticks * 200e-6
    RUBY

    assert_time(*output.split.map(&:to_f))
  end

  def test_a_line_of_compiled_code_is_right_or_unknown
    { YJIT: "--yjit", ZJIT: "--zjit" }.select { RubyVM.const_defined?(_1) }.each do |jit, flag|
      [lines_of_a_loop("", flag), lines_of_a_loop("RubyVM::#{jit}.enable")].each do |ticks|
        assert_operator ticks.values.sum, :>, 100, jit
        assert_operator ticks.fetch("3", 0), :<, ticks.values.sum / 5, "#{jit}: #{ticks}"
      end
    end
  end

  def test_an_interpreted_loop_has_its_line
    ticks = lines_of_a_loop("")

    assert_operator ticks.fetch("5"), :>, ticks.values.sum * 0.8
  end

  private

  # A CPU timer can't signal a thread that has no CPU, so that time goes to a later stack. And a
  # thread that had to wait goes on at one of the kernel's ticks, so its next short runs are missed.
  # A wait for a CPU at the end of a sleep is part of that sleep, so the caller measures it.
  def assert_timer_sampled(clock, result, label, overslept = 0)
    error = (0.3 * clock) + 0.05 + (3 * result.time_breakdown[:cpu_wait]) + overslept
    assert_in_delta clock, seconds_in(result, label), error, "seconds in #{label}"
  end

  # By line, the self time of a method that makes a cheap call on line 3, and loops on line 5.
  def lines_of_a_loop(first_step, *flags)
    JSON.parse(succeeded(run_script(<<~RUBY, "-rjson", *flags)).out)
      def count(table)
        table.fetch(:key).to_s
        index = 0
        index += 1 while index < 50_000
      end
      result = VernierRs.profile { #{first_step}; repeat_for(0.4) { count({ key: 1 }) } }
      ticks = Hash.new(0)
      result.each_sample do |stack, weight|
        ticks[stack.frames[0].line] += weight if stack.frames[0].label == "Object#count"
      end
      puts JSON.generate(ticks)
    RUBY
  end

  def collect_garbage = repeat_for(0.4) { GC.start }
end
