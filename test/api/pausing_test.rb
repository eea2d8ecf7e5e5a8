# frozen_string_literal: true

require "test_helper"

class PausingTest < ProfilerTest
  def test_a_pause_leaves_out_its_time_on_every_thread
    waiter = parked_thread("waiter") { sleep }
    took = 0
    result = VernierRs.profile(allocation_interval: 1) do |collector|
      2.times do
        took += timed { first_work(0.15) }
        collector.pause.pause
        assert_sampler_gone
        second_work(0.1) || Array.new(100) { Random.new(1) }
        collector.resume.resume
      end
    end

    assert_time took, seconds_in(result, "first_work")
    assert_time took, seconds_in(result, threads: [thread_named(result, "waiter")])
    assert_equal [0, nil], [seconds_in(result, "second_work"), result.by_class["Random"]]
  ensure
    waiter.kill.join
  end

  def test_a_paused_collector_can_be_stopped_and_then_not_resumed
    collector = VernierRs::Collector.new(:custom).tap(&:start)
    collector.sample
    collector.pause.sample

    assert_equal 1, collector.snapshot.total_samples
    assert_equal 1, collector.stop.total_samples
    %i[pause resume snapshot drain].each do |name|
      assert_raises(VernierRs::Error) { collector.public_send(name) }
    end
  end

  def test_snapshots_take_nothing_away_and_leave_no_gap
    snapshots = nil
    result = VernierRs.profile do |collector|
      snapshots = Array.new(20) { first_work(0.01) || (sleep(0.005) && collector.snapshot) }
      second_work(0.05)
    end

    [snapshots.first, snapshots.last, result].each { |each| assert_whole each }
    assert_equal 0, seconds_in(snapshots.last, "second_work")
    seen = snapshots.last.main_thread[:samples]
    assert_equal seen, result.main_thread[:samples].first(seen.size)
  end
end
