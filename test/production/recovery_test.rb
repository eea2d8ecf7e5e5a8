# frozen_string_literal: true

require "test_helper"

# A collector that has failed starts again at its next period.
class RecoveryTest < ProfilerTest
  # Before Ruby 4.0, another Ractor takes the hooks on allocations away.
  PRELUDE = <<~RUBY
    Kept = Class.new
    def break_hooks = ractor_value(Ractor.new { GC.start; 1 })
    def keep = $kept = Array.new(100) { Kept.new }
    def kept_in(result) = result.by_class.dig("Kept", :objects)
  RUBY

  only_if Requirements.probe("#{PRELUDE}; refused? { VernierRs.trace_retained { break_hooks } }")
  def test_a_flushers_later_periods_are_whole_and_one_line_is_logged
    [":retained", ":wall, allocation_interval: 1"].each do |arguments|
      outcome = succeeded(run_script(PRELUDE + <<~RUBY, "-W0"))
        periods = []
        VernierRs::Flusher.new(VernierRs::Collector.new(#{arguments}), interval: 0.2,
                               on_flush: periods.method(:<<)).run do
          break_hooks
          count = periods.size
          sleep 0.01 until periods.size > count + 2
          periods.clear
          keep
        end
        print periods.filter_map { kept_in(_1) }.last
      RUBY

      assert_equal "100", outcome.out, arguments
      assert_includes arguments == ":retained" ? [1] : [0, 1], outcome.err.lines.size, outcome.err
    end
  end

  def test_a_window_is_whole_once_the_failure_has_left_it
    outcome = succeeded(run_script(PRELUDE + <<~RUBY, "-W0"))
      collector = VernierRs::Collector.new(:wall, allocation_interval: 1, window: 1).tap(&:start)
      break_hooks
      sleep 3
      keep
      print kept_in(collector.stop)
    RUBY

    assert_equal "100", outcome.out
  end

  def test_a_gap_leaves_the_window
    collector = VernierRs::Collector.new(:wall, window: 2, hooks: failing_once(NoMemoryError))
    _, logged = capture_io do
      collector.start
      await { @has_failed }
      error = assert_raises(VernierRs::Error) { collector.snapshot }
      assert_match(/has a gap: once/, error.message)
      sleep 2.5
    end

    assert_equal ["vernier_rs: the window is incomplete: once\n", 2.0],
                 [logged, collector.stop.elapsed_seconds]
  end

  def test_a_hook_that_failed_marks_only_its_own_period
    collector = VernierRs::Collector.new(:wall, hooks: failing_once(RuntimeError)).tap(&:start)

    assert_match(/once/, assert_raises(VernierRs::Error) { collector.flush }.message)
    assert_kind_of VernierRs::Result, collector.stop
  end

  private

  def failing_once(error)
    fail_once = -> { @has_failed ? [] : (@has_failed = true) && raise(error, "once") }
    Class.new(Struct.new(:collector)) do
      %i[enable disable].each { define_method(_1) { nil } }
      define_method(:firefox_counters) { fail_once.call }
    end
  end
end
