# frozen_string_literal: true

require "test_helper"
require "objspace"

# At these rates a tracker may go by the collector's marks, and hear of no frees.
class SampledHeapTest < ProfilerTest
  Leak = Class.new
  Litter = Class.new
  # A few objects outlive their use, in words of the machine stack. Each stands for 50.
  STRAYS = 300

  def setup = @kept = []

  def teardown
    @kept.clear
    super
  end

  def test_one_percent_estimates_a_leak_amid_garbage
    result = VernierRs.trace_retained(sample_rate: 0.01) { leak(400_000) }
    objects, bytes = result.by_class[Leak.name].values_at(:objects, :bytes)

    assert_in_epsilon 400_000, objects, 0.1
    assert_in_epsilon @kept.sum { ObjectSpace.memsize_of(_1) }, bytes, 0.1
    assert_operator result.total_samples, :<, 5000
  end

  def test_old_objects_stay_through_minor_collections_and_go_in_an_incremental_one
    VernierRs.trace_retained(sample_rate: 0.02, gc: false) do |collector|
      leak(200_000)
      4.times { GC.start(full_mark: false) }

      assert_in_epsilon 200_000, count(collector.snapshot, Leak), 0.1
      @kept.clear
      GC.start(immediate_mark: false, immediate_sweep: false)
      1000.times { Litter.new } while collector.snapshot && GC.latest_gc_info(:state) == :marking
      sites = collector.snapshot.main_thread[:sites].values.select { _1[:allocated] > 100_000 }

      assert_equal([1], sites.map { _1[:freed].fdiv(_1[:allocated]).round(2) })
    end
  end

  def test_a_dead_objects_place_is_not_taken_for_it_after_compaction_or_a_pause
    isolated do
      result = VernierRs.trace_retained(sample_rate: 0.02) do |collector|
        leak(200_000)
        collector.pause
        others = Array.new(400_000) { Litter.new }
        GC.verify_compaction_references(expand_heap: true, toward: :empty)
        @kept.concat(others)
      end

      assert_in_epsilon 200_000, count(result, Leak), 0.1
      assert_operator count(result, Litter), :<=, STRAYS
    end
  end

  def test_a_tracker_of_every_object_may_come_and_go_meanwhile
    inner = nil
    outer = VernierRs.trace_retained(sample_rate: 0.02) do
      leak(50_000)
      inner = VernierRs.trace_retained do
        VernierRs.trace_retained(sample_rate: 0.01) { leak(50_000) }
      end
      leak(100_000)
    end

    assert_equal 50_000, count(inner, Leak)
    assert_in_epsilon 200_000, count(outer, Leak), 0.1
    assert_operator count(outer, Litter), :<=, STRAYS
  end

  def test_a_method_is_not_taken_for_a_collected_one_that_had_its_address
    result = VernierRs.trace_retained(sample_rate: 0.02) do
      60.times do |number|
        source = "def make#{number}(kept) = 1000.times { kept << [] }"
        maker = Class.new { class_eval(source) }
        maker.new.public_send("make#{number}", @kept)
        GC.start
      end
    end

    assert_equal 60, result.each_sample.filter_map { |stack, _| stack.to_s[/make\d+/] }.uniq.size
  end

  private

  def leak(count) = count.times { (@kept << Leak.new) && Litter.new }

  def count(result, kind) = result.by_class.dig(kind.name, :objects).to_i
end
