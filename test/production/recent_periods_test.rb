# frozen_string_literal: true

require "test_helper"
require "vernier_rs/runtime/recent_periods"

class RecentPeriodsTest < ProfilerTest
  def test_periods_are_kept_only_while_a_hold_needs_them
    recording do |collector, periods|
      hold = periods.hold(began = collector.current_time)
      3.times { release(first_work(0.02).then { collector.flush }) }
      span = began..collector.current_time

      assert_in_delta span.size / 1e9, periods.snapshot(span).elapsed_seconds, 0.001
      assert_operator seconds_in(periods.snapshot(span), "first_work"), :>=, 0.05
      periods.let_go(hold)

      assert_equal 0, seconds_in(periods.snapshot(span), "first_work")
    end
  end

  def test_a_process_that_listens_keeps_the_whole_window_and_no_more
    recording(0.3) do |collector, periods|
      windows = VernierRs.const_get(:Windows)
      windows.fetchable = true
      8.times { sleep(0.06) && release(collector.flush) }

      assert_in_delta 0.3, windows.newest.snapshot.elapsed_seconds, 0.001
      assert_operator periods.snapshot(0..(2**62)).elapsed_seconds, :<,
                      timed_since_start(collector) - 0.05
    end
  end

  private

  def recording(seconds = 30)
    isolated do
      VernierRs.const_get(:Windows).fetchable = false
      @began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      VernierRs.profile(interval: 1000) do |collector|
        yield collector, VernierRs.const_get(:RecentPeriods).new(collector, seconds).tap(&:start)
      end
    end
  end

  def timed_since_start(collector) = (collector.current_time / 1e9) - @began

  def release(result) = VernierRs.const_get(:Native).release(result)
end
