# frozen_string_literal: true

require "test_helper"

class ProfileTest < ProfilerTest
  def test_profile_and_its_aliases_yield_the_collector_and_return_a_result
    %i[profile trace run].each do |name|
      collector = nil
      result = VernierRs.public_send(name) { |yielded| collector = yielded }

      assert_same collector.stack_table, result.stack_table
    end
  end

  def test_start_profile_and_stop_profile_bracket_the_work
    assert VernierRs.start_profile(interval: 1000)
    took = timed { first_work }

    assert_time took, seconds_in(VernierRs.stop_profile, "first_work")
  end

  def test_a_second_start_profile_stops_the_first_and_raises
    VernierRs.start_profile(out: path("first.json"))
    first_work(0.1)

    assert_raises(RuntimeError) { VernierRs.start_profile }
    assert_profile_of "first_work", path("first.json")
    error = assert_raises(RuntimeError) { VernierRs.stop_profile }
    assert_equal "profile not started", error.message
  end

  def test_raise_throw_and_break_pass_through_and_the_profile_is_written
    assert_raises(IndexError) do
      VernierRs.profile(out: path("raise")) { first_work(0.1) || raise(IndexError) }
    end
    caught = catch(:out) do
      VernierRs.profile(out: path("throw")) { first_work(0.1) || throw(:out, 1) }
    end
    assert_equal 1, caught
    assert_equal(2, VernierRs.profile(out: path("break")) { first_work(0.1) || (break 2) })
    %w[raise throw break].each { |name| assert_profile_of "first_work", path(name) }
  end

  def test_a_block_may_stop_its_own_collector
    stopped = nil
    returned = VernierRs.profile { |collector| stopped = collector.stop }

    assert_same stopped, returned
  end

  def test_a_collector_runs_once
    collector = VernierRs::Collector.new(:wall)

    assert_raises(VernierRs::Error) { collector.stop }
    collector.start
    assert_raises(VernierRs::Error) { collector.start }
    assert_raises(VernierRs::Error) { collector.sample }
    collector.stop
    assert_raises(VernierRs::Error) { collector.stop }
    assert_raises(VernierRs::Error) { collector.start }
  end

  def test_overlapping_collectors_keep_their_own_intervals_and_bounds
    fast, slow = [700, 5000].map { |interval| VernierRs::Collector.new(:wall, interval:) }
    fast.start
    first_work
    slow.start
    both = timed { sleep 0.3 }
    fast = fast.stop
    last = timed { second_work }
    slow = slow.stop

    [fast, slow].each do |result|
      assert_time both, seconds_in(result, "sleep", threads: [result.main_thread])
    end
    assert_time last, seconds_in(slow, "second_work")
    assert_equal [0, 0], [seconds_in(fast, "second_work"), seconds_in(slow, "first_work")]
    assert_whole fast
  end

  def test_a_nested_profile_leaves_the_outer_one_whole
    waiter = parked_thread("waiter") { sleep }
    inner = nil
    outer = VernierRs.profile do
      2.times { inner = first_work(0.1) || VernierRs.profile { sleep 0.1 } }
    end

    [inner, outer].each do |result|
      result.threads.each_value { |thread| assert_whole result, thread }
    end
  ensure
    waiter.kill.join
  end

  def test_custom_mode_records_the_callers_stack_when_asked
    result = VernierRs.profile(mode: :custom) { |collector| 3.times { take_sample(collector) } }

    assert_equal [1, 1, 1], result.threads.fetch(0)[:weights]
    assert_equal "ProfileTest#take_sample", labels(result, result.main_thread[:samples].first).first
    assert_equal 3, result.meta[:collected_samples]
  end

  private

  def take_sample(collector) = collector.sample
end
