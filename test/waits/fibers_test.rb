# frozen_string_literal: true

require "test_helper"
require "support/small_scheduler"

class FibersTest < ProfilerTest
  def nap(seconds) = sleep(seconds)

  def receive(reader) = reader.read(1)

  def take(lock) = lock.synchronize { nil }

  def produce = spin(0.05)

  def export(rows) = 6.times { rows.next }

  needs :fiber_waits
  def test_time_in_an_enumerator_counts_under_the_caller_of_next
    inner = Enumerator.produce { produce }
    rows = Enumerator.new { |out| loop { out << (inner.next || nap(0.02)) } }
    result, clock = profile_timed { export(rows) }
    stacks = result.each_sample.map { |stack, _| stack.frames.map(&:label) }
    calls = stacks.find { _1.include?("FibersTest#produce") }.grep(/#(produce|next|export)\z/)

    assert_time clock, seconds_in(result, "#export"), share: 0.05
    assert_equal %w[FibersTest#produce Enumerator#next Enumerator#next FibersTest#export],
                 calls.first(4)
    assert_whole result
  end

  needs :fiber_waits
  def test_an_enumerator_counts_under_each_of_its_callers_however_fast_it_switches
    rows = Enumerator.produce(0, &:succ).tap(&:next)
    clocks = []
    result = VernierRs.profile do
      clocked(clocks) { repeat_for(0.3) { export(rows) } }
      clocked(clocks) { nested(1) { repeat_for(0.3) { rows.next } } }
    end

    assert_time clocks.sum, seconds_in(result, "#repeat_for"), share: 0.05
    assert_time clocks.last, seconds_in(result, "#nested"), share: 0.05
  end

  needs :fiber_waits
  def test_a_suspended_fibers_wait_has_its_own_stack_and_labels_and_is_no_sample
    with_async do
      reader, writer = IO.pipe
      clocks = []
      result = VernierRs.profile do
        Async do |task|
          task.async { VernierRs.with_labels(job: "a") { clocked(clocks) { receive(reader) } } }
          VernierRs.with_labels(job: "b") { clocked(clocks) { nap(0.4) } && writer.write("!") }
        end
      end
      waits = [assert_waited(result, "#nap", :sleep, clocks[0]),
               assert_waited(result, "#receive", :io, clocks[1])]

      assert_equal([["Kernel#sleep", { job: "b" }], ["IO#read", { job: "a" }]],
                   waits.map { |(wait)| [wait[:stack].frames.first.label, wait[:labels]] })
      assert_equal [:io], result.select(labels: { job: "a" }).waits.map { _1[:kind] }.first(1)
      assert_whole result
      assert_match(/^Fibers +\d.*by fibers, at FibersTest#nap \S+ for job=b/m, view(result))
    end
  end

  needs :fiber_waits
  def test_a_scheduler_that_resumes_its_fibers_works_too
    clocks = []
    result = VernierRs.profile do
      SmallScheduler.run { 3.times { Fiber.schedule { clocked(clocks) { nap(0.2) } } } }
    end
    wait = assert_waited(result, "#nap", :sleep, clocks.sum).first

    assert_equal %w[Kernel#sleep FibersTest#nap], wait[:stack].frames.first(2).map(&:label)
  end

  needs :fiber_waits
  def test_ten_thousand_fibers_add_up_and_those_still_suspended_count
    with_async do
      clocks = []
      starts = []
      Sync do |task|
        collector = VernierRs::Collector.new(:wall).tap(&:start)
        Array.new(5000) { task.async { 3.times { clocked(clocks) { nap(0.1) } } } }
             .tap { 5000.times { task.async { (starts << now) && Queue.new.pop } } }.each(&:wait)
        result = VernierRs::Result.load(StringIO.new(collector.stop.to_firefox))
        stopped = (result.meta[:started_at] / 1e9) + result.elapsed_seconds
        queued = result.waits.select { _1[:stack].frames.first.label.include?("Queue#pop") }

        assert_in_delta 1, seconds_of(waits_under(result, "#nap")) / clocks.sum, 0.05
        assert_in_delta 1, seconds_of(queued) / starts.sum { stopped - _1 }, 0.05
        task.children.each(&:stop)
      end
    end
  end

  needs :fiber_waits
  def test_waits_shorter_than_the_interval_add_up
    with_async do
      clocks = []
      result = VernierRs.profile(interval: 10_000) do
        Async { |task| 20.times { task.async { 500.times { clocked(clocks) { nap(0.003) } } } } }
      end

      assert_in_delta 1, seconds_of(waits_under(result, "#nap")) / clocks.sum, 0.07
    end
  end

  needs :fiber_waits
  def test_a_fiber_that_is_suspended_from_before_the_start_until_after_the_stop_is_found
    with_async do
      server = Thread.new { Async { VernierRs.with_labels(job: "stuck") { nap(100) } } }
      await { server.stop? && server.backtrace.first.include?("select") }
      result = VernierRs.profile { sleep(0.3) }
      wait = assert_waited(result, "#nap", :sleep, result.elapsed_seconds).first

      assert_equal({ job: "stuck" }, wait[:labels])
      assert_equal %i[sleep sleep], result.waits.map { _1[:kind] }, "the event loop is idle"
    end
  end

  needs :fiber_waits
  def test_a_fibers_lock_is_charged_to_the_fiber_that_holds_it
    with_async do
      lock = Mutex.new
      clocks = []
      result = VernierRs.profile do
        Async do |task|
          task.async { lock.synchronize { nap(0.4) } }
          task.async { clocked(clocks) { take(lock) } }
          task.async { first_work(0.1) }
        end
      end
      waits = assert_waited(result, "#take", :lock, clocks.first)

      assert_operator held_share(waits, "#nap"), :>, 0.9
      assert_equal 0, held_share(waits, "#first_work")
    end
  end

  needs :fiber_waits
  def test_work_that_holds_up_the_event_loop_is_reported_and_work_that_yields_is_not
    with_async do
      result = VernierRs.profile do
        Async do |task|
          task.async { nap(0.7) }
          task.async { 100.times { Array.new(1000, &:to_s) && task.yield } }
          task.async { VernierRs.with_labels(job: "hog") { first_work(0.5) } }
        end
      end
      rows = view_json(result)["event_loop"]

      assert_match(/, running, for job=hog\z/, rows.first["name"])
      assert_time(0.5, rows.select { _1["name"].include?("hog") }.sum { _1["held"] })
      assert_includes Zlib.gunzip(result.to_pprof), "holds_event_loop"
    end
  end

  needs :fiber_waits
  def test_an_enumerator_that_waits_in_a_task_counts_once_under_its_caller
    with_async do
      rows = Enumerator.produce { nap(0.05) }
      result, clock = profile_timed { Async { export(rows) } }

      assert_in_delta clock, seconds_of(waits_under(result, "#export")), 0.2 * clock
    end
  end

  def test_a_wait_whose_end_was_missed_is_charged_to_no_other_line
    trace = TracePoint.new(:c_return) { nap(0.01) }
    result = VernierRs.profile do
      SmallScheduler.run do
        Fiber.schedule do
          trace.enable(target_thread: Thread.current) { rand }
          spin(0.3) || sleep(0.01)
        end
      end
    end

    assert_operator seconds_of(result.waits.select { _1[:kind] == :sleep }), :<, 0.25
  end

  def test_fibers_that_a_scheduler_abandons_are_still_collected
    VernierRs.profile do |collector|
      SmallScheduler.run do
        8.times { 1000.times { Fiber.schedule { sleep } } && GC.start }
        collector.snapshot

        assert_operator ObjectSpace.each_object(Fiber).count, :<, 3000
      end
    end
  end

  def test_abandoned_enumerators_are_still_collected
    VernierRs.profile do
      2000.times { Enumerator.produce(0, &:succ).next }
      GC.start
      assert_operator ObjectSpace.each_object(Fiber).count, :<, 1000
    end
  end
end
