# frozen_string_literal: true

require "test_helper"

class CurrentThreadsTest < ProfilerTest
  def test_it_has_the_caller_and_its_descendants_and_none_of_the_others
    orders = Queue.new
    outsider = parked_thread("outsider") { orders.pop.then { |collector| intrude(collector) } }
    result = named_thread("caller") do
      VernierRs.profile(threads: :current, allocation_interval: 5) do |collector|
        (orders << collector) && outsider.join
        work = -> { collector.record_interval("mine") { sleep 0.02 } }
        named_thread("child") { named_thread("grandchild") { work.call }.join }.join
      end
    end.value

    assert_equal(%w[caller child grandchild], result.threads.values.map { _1[:name] })
    assert_equal ["caller", 1],
                 [result.main_thread[:name],
                  markers(thread_named(result, "grandchild"), "mine").size]
    refute_match(/theirs|first_work/, result.to_firefox)
    assert_whole result
  end

  def test_the_family_lasts_over_snapshots_and_pauses_whoever_resumes
    gate = Queue.new
    collector = VernierRs::Collector.new(:wall, threads: :current)
    resumer = parked_thread("resumer") { gate.pop || collector.resume }
    collector.start
    child = parked_thread("child") { resumer.join && first_work(0.1) }
    collector.snapshot
    collector.pause.pause
    gate.close && child.join
    result = collector.stop

    assert_equal [Thread.current.object_id, child.object_id], result.threads.keys
    assert_time 0.1, seconds_in(result, "first_work")
  end

  private

  def intrude(collector)
    named_thread("outsider's child") do
      collector.record_interval("theirs") { first_work(0.02) }
    end.join
  end
end
