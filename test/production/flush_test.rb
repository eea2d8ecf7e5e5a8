# frozen_string_literal: true

require "test_helper"

class FlushTest < ProfilerTest
  Kept = Class.new

  def test_the_periods_meet_and_hold_each_tick_once
    threads = [parked_thread("parked") { sleep },
               named_thread("busy") { loop { spin(0.001) || sleep(0.001) } }]
    periods = collecting { |collector| Array.new(40) { spin(0.003) || collector.flush } }
    whole = VernierRs::Result.merge(periods)

    periods.each_cons(2) { |earlier, later| assert_equal earlier.end_time, later.started_at }
    [whole.main_thread, thread_named(whole, "parked"), thread_named(whole, "busy")].each do |thread|
      assert_whole(whole, thread)
    end
  ensure
    threads.each { _1.kill.join }
  end

  def test_threads_that_flush_at_once_share_the_samples_out
    periods = collecting do |collector|
      flush = -> { Array.new(25) { collector.snapshot && sleep(0.001) && collector.flush } }
      Array.new(4) { Thread.new(&flush) }.flat_map(&:value)
    end

    assert_whole VernierRs::Result.merge(periods)
  end

  def test_traps_that_flush_and_rescue_amid_flushes_neither_hang_nor_crash
    script = <<~RUBY
      collector = VernierRs::Collector.new(:custom).tap(&:start)
      flush = -> { collector.flush rescue true }
      trap(:USR1) { flush.call && (raise rescue nil) }
      parent = Process.pid
      sender = fork { loop { Process.kill(:USR1, parent) && sleep(0.001) } }
      repeat_for(2) { flush.call && (VernierRs::Collector.new(:custom).stop rescue nil) }
      Process.kill(:KILL, sender) && Process.wait(sender)
    RUBY
    succeeded(run_script(script))
  end

  def test_a_period_has_its_own_stacks_markers_allocations_and_counters
    first, second, last = collecting(allocation_interval: 1, hooks: :memory_usage) do |collector|
      collector.record_interval("one") { first_work(0.05) || 100.times { Kept.new } }
      [collector.flush, second_work(0.05) || collector.flush]
    end

    assert_equal([%w[Work#first_work], %w[Work#second_work], []],
                 [first, second, last].map { names(_1).grep(/_work/) })
    counts = [first, second].map do |period|
      [markers(period.main_thread, "one").size, period.by_class.dig(Kept.name, :objects)]
    end
    assert_equal [[1, 100], [0, nil]], counts
    assert_operator firefox(second).dig("counters", 0, "samples", "time").min, :>=, 0
  end

  def test_a_result_says_what_its_flush_cost_also_in_its_file
    took = nil
    period, = collecting do |collector|
      [].tap { |periods| took = timed { periods << collector.flush } }
    end
    cost = VernierRs::Result.load(StringIO.new(period.to_firefox)).meta[:flush]

    assert_equal period.meta[:flush], cost
    cost.values_at(:seconds, :cpu_seconds).each { assert_includes 1e-6..(took + 1e-4), _1 }
  end

  def test_a_flush_lets_go_of_code_that_is_gone
    %i[wall retained].each do |mode|
      collector = VernierRs::Collector.new(mode).tap(&:start)
      counts = Array.new(6) do
        100.times do |number|
          code = "def m#{number} = [sleep(0.0006)]"
          Class.new { class_eval(code) }.new.send("m#{number}")
        end
        collector.flush
        collector.stack_table.func_count
      end
      collector.stop

      assert_operator counts.last, :<, 100, mode
    end
  end

  def test_a_stack_from_before_a_flush_is_no_markers_cause
    *, last = collecting do |collector|
      stale = collector.stack_table.current_stack
      [collector.flush].tap do
        nested(200) { spin(0.05) }
        mark(collector, "stale", stale)
        mark(collector, "fresh", collector.stack_table.current_stack)
      end
    end

    assert_equal([false, true],
                 %w[stale fresh].map { markers(last.main_thread, _1).first.last.key?(:cause) })
  end

  def test_labels_carry_over_and_their_cap_is_for_one_period
    other = VernierRs::Collector.new(:wall, window: 0.04).tap(&:start)
    *, period, _last = VernierRs.with_labels(app: "shop") do
      collecting do |collector|
        4.times do |round|
          3000.times { VernierRs.with_labels(id: "#{round}-#{_1}") { nil } }
          [collector, other].each(&:flush)
        end
        [VernierRs.with_labels(id: "last") { first_work(0.03) } || collector.flush]
      end
    end

    labelled = period.select(labels: { app: "shop", id: "last" })
    assert_operator seconds_in(labelled, "first_work"), :>, 0.01
  ensure
    other.stop
  end

  def test_a_heap_is_given_as_it_is_now_beside_a_time_profile
    heap = VernierRs::Collector.new(:retained).tap(&:start)
    kept = []
    heaps = []
    periods = collecting do |collector|
      [300, 200].map { keep(kept, _1) && (heaps << heap.flush) && GC.compact && collector.flush }
    end
    heaps << heap.stop

    assert_equal([300, 500, 500], heaps.map { _1.by_class.dig(Kept.name, :objects) })
    narrowed = VernierRs.const_get(:Native).filter(heaps.last, { focus: ["FlushTest#keep"] })
    assert_equal 500, narrowed.by_class.dig(Kept.name, :objects)
    assert_whole VernierRs::Result.merge(periods)
  end

  def test_custom_and_paused_collectors
    periods = collecting(mode: :custom) do |collector|
      [2, 0, 3].map { |count| count.times { collector.sample } && collector.flush }
    end

    assert_equal [2, 0, 3, 0], periods.map(&:total_samples)
    before, paused, after = collecting do |collector|
      sleep(0.02) && collector.pause
      [collector.flush, collector.flush].tap { collector.resume && sleep(0.02) }
    end

    assert_equal([true, false, true], [before, paused, after].map { _1.total_weights > 30 })
    assert_raises(VernierRs::Error) { VernierRs::Collector.new(:wall).flush }
  end

  def test_a_window_keeps_the_last_seconds_and_no_older_stacks
    threads = own_threads
    snapshot, last = collecting(window: 0.3, hooks: :memory_usage) do |collector|
      first_work(0.1)
      sleep 1.2
      [second_work(0.05) || collector.snapshot]
    end

    [snapshot, last].each do |result|
      assert_equal [0.3, 1], [result.elapsed_seconds, firefox(result)["counters"].size]
      assert_time 0.3, seconds_in(result, threads: [result.main_thread]), share: 0
      assert_in_delta 0.3, result.time_breakdown(thread: Thread.current).values.sum, 0.02
      refute_includes names(result), "Work#first_work"
    end
    assert_operator seconds_in(snapshot, "second_work"), :>, 0.02
    await { (own_threads - threads).empty? }
  end

  def test_the_gems_own_threads_show_no_waits
    last, = collecting(window: 5) { spin(1.5) || [] }
    own = last.threads.values.select { _1[:name].start_with?("vernier_rs ") }

    assert_equal 0, seconds_in(last, threads: own, state: STALLED) +
                    seconds_in(last, threads: own, state: BLOCKED)
    assert_whole last
  end

  private

  # The block's results, and the stop's.
  def collecting(**options)
    periods = nil
    last = VernierRs.profile(**options) { |collector| periods = yield collector }
    [*periods, last]
  end

  def mark(collector, name, stack)
    collector.add_marker(name:, start: collector.current_time, finish: nil,
                         data: { cause: { stack: } })
  end

  def keep(list, count) = count.times { list << Kept.new }

  def names(result) = Array.new(result.stack_table.func_count) { result.stack_table.func_name(_1) }
end
