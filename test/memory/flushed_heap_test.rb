# frozen_string_literal: true

require "test_helper"

# A retained profile that is read with no collection of its own.
class FlushedHeapTest < ProfilerTest
  Leak = Class.new
  Litter = Class.new

  def teardown
    GC.enable
    super
  end

  def count(result, kind) = result.by_class.dig(kind.name, :objects).to_i

  def test_an_object_counts_once_it_has_survived_a_marking
    [1.0, 0.02].each do |sample_rate|
      VernierRs.trace_retained(gc: false, sample_rate:) do |collector|
        GC.disable
        kept = Array.new(100_000) { Leak.new }
        GC.start(full_mark: false)
        100_000.times { kept.push(Leak.new) && Litter.new }
        collections = GC.count
        early = collector.flush

        assert_equal [0, collections], [count(early, Litter), GC.count]
        assert_in_epsilon 100_000, count(early, Leak), 0.15
        GC.start(full_mark: false)

        assert_in_epsilon kept.size, count(collector.flush, Leak), 0.15
      end
    end
  end

  def test_a_sites_counts_leave_the_new_objects_out_too
    VernierRs.trace_retained(gc: false) do |collector|
      GC.disable
      [true, false].each do |collects|
        50_000.times { Litter.new }
        GC.start(full_mark: false) if collects
      end
      site = collector.flush.main_thread[:sites].values.max_by { _1[:allocated] }

      assert_in_delta 50_000, site[:allocated], 50
      assert_in_delta 50_000, site[:freed], 50
    end
  end

  def test_new_objects_are_told_apart_after_a_compaction
    isolated do
      VernierRs.trace_retained(gc: false) do |collector|
        kept = Array.new(20_000) { Litter.new && Leak.new }
        GC.verify_compaction_references(expand_heap: true, toward: :empty)
        GC.disable
        20_000.times { kept << Leak.new }

        assert_equal 20_000, count(collector.snapshot, Leak)
        kept.clear
        GC.start

        assert_operator count(collector.snapshot, Leak), :<, 50
      end
    end
  end
end
