# frozen_string_literal: true

require "test_helper"

# C code may block while it holds the GVL, as SQLite does for its busy_timeout.
class SleepsTest < ProfilerTest
  needs :cpu_timers
  def test_at_a_production_interval_no_sleep_is_interrupted
    isolated do
      [5000, 10_000].each do |interval|
        VernierRs.profile(interval:, native: interval == 5000 && capable?(:native_frames)) do
          threads = Array.new(2) { Thread.new { Array.new(1500) { spin(0.0002) || nap(100) } } }

          assert_equal [0], threads.flat_map(&:value).uniq
        end
      end
    end
  end

  def test_a_loop_of_retries_keeps_its_length
    isolated do
      [[0, 1000], [0.001, 5000]].each do |work, microseconds|
        outcomes = nil
        VernierRs.profile { outcomes = Array.new(200) { spin(work) || nap(microseconds) } }

        assert_operator outcomes.count(-1), :<=, 4, "sleeps of 200 that were cut short"
      end
    end
  end

  needs :sleep_stacks
  def test_a_sleep_is_charged_to_the_c_method_and_to_its_callers_line
    [500, 10_000].product([[], ["--yjit"]]) do |interval, flags|
      outcome = run_script(<<~RUBY, "-W0", "-r#{ROOT}/test/support/libc", *flags)
        USLEEP = Fiddle::Function.new(Fiddle::Handle::DEFAULT["usleep"], [Fiddle::TYPE_INT],
                                      Fiddle::TYPE_INT, need_gvl: true)
        def innocent = nil
        def guilty(microseconds)
          USLEEP.call(microseconds)
          innocent
        end
        100.times { guilty(0) }
        took = nil
        result = VernierRs.profile(interval: #{interval}) { took = timed { 4.times { guilty(200_000) } } }
        ticks = result.each_sample.sum do |stack, weight|
          leaf, caller = stack.frames
          [leaf.label, caller&.label, caller&.line] == ["Fiddle::Function#call", "Object#guilty", 6] ? weight : 0
        end
        puts took, ticks * #{interval} / 1e6
      RUBY

      assert_time(*succeeded(outcome).out.split.map(&:to_f), share: 0.2)
    end
  end

  def test_a_sleep_is_at_least_within_its_caller
    isolated do
      result, took = profile_timed { 4.times { nap(100_000) } }

      assert_time took, seconds_in(result, "Libc.usleep"), share: 0.2
    end
  end

  needs :sleep_stacks
  def test_a_sleep_in_an_enumerator_has_its_callers
    isolated do
      naps = Enumerator.produce { nap(100_000) }
      result, took = profile_timed { take_naps(naps) }

      assert_time took, seconds_in(result, "take_naps")
      assert_time took, seconds_in(result, "Libc.usleep"), share: 0.2
    end
  end

  needs :sleep_stacks
  def test_a_thread_that_sleeps_with_a_lock_is_its_holder
    isolated do
      lock = Mutex.new
      result = VernierRs.profile do
        lock.lock
        waiter = parked_thread("waiter") { lock.synchronize { nil } }
        nap(500_000)
        lock.unlock && waiter.join
      end

      assert_operator held_share(waits_under(result, "synchronize"), "Libc.usleep"), :>, 0.7
    end
  end

  # The collector thread reads such a stack from outside, and the sleeper may wake as it does.
  def test_short_sleeps_among_changing_stacks_give_only_real_frames
    isolated do
      result = VernierRs.profile(interval: 20) do
        random = Random.new(1)
        repeat_for(1.5) do
          nested(random.rand(300)) { nap(random.rand(60)) }
          Class.new { def call = Array.new(50) { +"" } }.new.call
        end
      end

      naps = result.main_thread[:samples].uniq.map { labels(result, _1) }
                   .select { _1.include?("Libc.usleep") }
      refute_empty naps
      assert_equal ["SleepsTest#nap"], naps.map { _1[_1.index("Libc.usleep") + 1] }.uniq
      assert_whole result
    end
  end

  private

  def nap(microseconds) = Libc.usleep(microseconds, gvl: true)

  def take_naps(naps) = 4.times { naps.next }
end
