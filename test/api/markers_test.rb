# frozen_string_literal: true

require "test_helper"

class MarkersTest < ProfilerTest
  def test_a_stack_from_before_a_flush_never_becomes_another
    collector = VernierRs::Collector.new(:custom).tap(&:start)
    stale = nested(2) { collector.stack_table.current_stack }
    collector.flush
    fresh = [1].map { nested(5) { collector.stack_table.current_stack } }.first
    backtrace = collector.stack_table.backtrace(fresh)
    [stale, fresh].each do |stack|
      collector.add_marker(name: "m", start: collector.current_time, finish: nil,
                           data: { cause: { stack: } })
    end
    result = collector.stop
    causes = markers(result.main_thread, "m").map { _1.last&.dig(:cause, :stack) }

    assert_equal([nil, backtrace], causes.map { _1 && result.stack_table.backtrace(_1) })
  end

  def test_a_marker_comes_back_as_it_was_given
    time = nil
    data = { type: :query, sql: "SELECT 1", "rows" => [1, 2.5, nil, true] }
    result = VernierRs.profile do |collector|
      collector.add_marker(name: "query", start: time = collector.current_time, finish: time + 5,
                           data:)
    end

    assert_equal [[Thread.current.object_id, "query", time, time + 5, 1, data]],
                 markers(result.main_thread, "query")
  end

  def test_a_marker_with_bad_fields_is_refused_by_name
    VernierRs.profile do |collector|
      { start: -1, finish: Float::NAN, phase: 4, thread: Thread.current }.each do |field, value|
        error = assert_raises(ArgumentError) do
          collector.add_marker(name: "a", start: 1, finish: 2, field => value)
        end

        assert_match(/\A#{field} must be/, error.message)
      end
    end
  end

  def test_record_interval_returns_the_value_and_marks_its_own_thread_even_on_an_error
    result = VernierRs.profile do |collector|
      worker = named_thread("worker") do
        collector.record_interval("job", "import") { sleep(0.02) && 7 }
      end
      assert_equal 7, worker.value
      assert_raises(IndexError) { collector.record_interval("failed") { raise IndexError } }
    end
    _, _, start, finish, _, data = markers(thread_named(result, "worker"), "job").first

    assert_operator finish - start, :>=, 20_000_000
    assert_equal({ type: "UserTiming", entryType: "measure", name: "import" }, data)
    assert_equal 1, markers(result.main_thread, "failed").size
  end

  def test_a_thread_has_markers_for_its_life_and_its_wait
    result = VernierRs.profile { named_thread("worker") { sleep 0.05 }.join }
    thread = thread_named(result, "worker")
    wait = markers(thread, "Thread Suspended").max_by { |marker| marker[3] - marker[2] }

    assert_equal thread[:started_at], markers(thread, "Thread started").dig(0, 2)
    assert_equal thread[:stopped_at], markers(thread, "Thread exited").dig(0, 2)
    assert_operator wait[3] - wait[2], :>=, 49_000_000
    assert_equal "Kernel#sleep", labels(result, wait[5].dig(:cause, :stack)).first
  end

  def test_a_gc_pause_says_why_it_happened
    result = VernierRs.profile { 3.times { GC.start } }
    pauses = markers(result.main_thread, "GC pause").map(&:last)
    asked = pauses.select { _1[:gc_by] == :method && _1[:major_by] }

    assert_operator asked.size, :>=, 3
    ["GC start", "GC end marking", "GC end sweeping"].each do |name|
      assert_operator markers(result.main_thread, name).size, :>=, 3
    end
  end

  def test_fiber_switches_name_the_fiber
    fiber = Fiber.new { Fiber.yield }
    thread = VernierRs.profile { 2.times { fiber.resume } }.main_thread

    ["Fiber Switch", "Fiber Running"].each do |name|
      assert_equal [fiber, Fiber.current].map(&:object_id) * 2,
                   markers(thread, name).map { _1[5][:fiber_id] }
    end
  end

  def test_a_storm_of_fiber_switches_is_counted_but_not_kept
    fiber = Fiber.new { loop { Fiber.yield } }
    result = VernierRs.profile(interval: 10_000) { 50_000.times { fiber.resume } }
    kept = markers(result.main_thread, "Fiber Switch").size

    switches = markers(result.main_thread, "Fibers Alternating").sum { _1[5][:switches] }
    assert_equal 100_000, kept + switches
    assert_operator kept, :<=, result.main_thread[:weights].sum + 300
  end

  def test_short_gvl_spells_are_merged_and_still_add_up_to_the_nanosecond
    reader, writer = IO.pipe
    result = VernierRs.profile(interval: 10_000) do
      20_000.times { writer.write("x") && reader.read(1) }
    end
    spells = result.main_thread[:markers].select { _1[5][:type].start_with?("THREAD_") }
    total = spells.sum do |*, start, finish, _, data|
      data[:switches] ? data.values_at(:running, :suspended, :stalled).sum : finish - start
    end

    assert_equal result.end_time - result.started_at, total
    assert_operator spells.size, :<=, (2 * result.main_thread[:weights].sum) + 5
    assert_operator spells.sum { _1[5][:switches] || 1 }, :>=, 20_000
  ensure
    [reader, writer].each(&:close)
  end
end
