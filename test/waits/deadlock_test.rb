# frozen_string_literal: true

require "test_helper"
require "monitor"

class DeadlockTest < ProfilerTest
  def lock_both(first, second)
    first.synchronize do
      Thread.stop
      second.synchronize { nil }
    end
  end

  def transfer(...) = lock_both(...)

  def refund(...) = lock_both(...)

  # Each takes its first lock, and then all go for their second.
  def start(*plans)
    @threads = plans.map { |name, *locks| parked_thread(name.to_s) { send(name, *locks) } }
    @threads.each(&:wakeup)
    await { @threads.all? { _1.backtrace.first.include?("synchronize") && _1.stop? } }
  end

  def teardown
    @threads.each(&:kill).each(&:join)
    super
  end

  needs :lock_holders
  def test_one_from_before_the_profile_is_reported_first_with_both_stacks
    locks = [Mutex.new, Monitor.new]
    start([:transfer, *locks], [:refund, *locks.reverse])
    result = VernierRs.profile { sleep(0.3) }
    report = view(result)
    table = report.split("\n\n")[2]

    assert_match(/^Deadlock .* wait for each other's locks$/, report)
    assert_match(/deadlocked.*in transfer.*#transfer.*in refund.*#refund/m, table)
    refute_includes report, "VernierRs"
    assert_equal 0, view_json(result, "--thread", "refund").dig("summary", "time", "idle")
    assert_includes Zlib.gunzip(result.to_pprof), "wait_deadlocked"
  end

  needs :lock_holders
  def test_a_cycle_of_three_that_is_broken_is_told_in_the_past_tense
    locks = Array.new(3) { Mutex.new }
    result = VernierRs.profile do
      start(*locks.zip(locks.rotate).map { [:transfer, *_1] })
      sleep(0.1)
      @threads.each(&:kill).each(&:join)
      sleep(0.05)
    end

    assert_match(/^Deadlock .* and .* and .* waited for each other's locks$/, view(result))
  end

  def test_a_chain_of_locks_is_no_deadlock
    first, second, third = Array.new(3) { Mutex.new }
    third.synchronize do
      start([:transfer, first, second], [:refund, second, third])
      refute_match(/^Deadlock|deadlocked/, view(VernierRs.profile { sleep(0.1) }))
    end
  end
end
