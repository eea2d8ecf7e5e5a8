# frozen_string_literal: true

require "test_helper"
require "objspace"

class HeapTrackerTest < ProfilerTest
  Widget = Class.new

  def test_an_objects_line_is_the_one_that_object_space_gives
    older = Object.new
    made = nil
    tracker = nil
    ObjectSpace.trace_object_allocations do
      tracker = VernierRs::HeapTracker.track do
        made = [make_widget]
        made << ("x" * 3)
      end

      assert_equal(made.map { ObjectSpace.allocation_sourceline(_1) },
                   made.map { line_of(tracker, _1) })
    end

    assert_equal [nil, nil, nil],
                 [tracker.stack(older), tracker.stack(Object.new), tracker.stack_idx(7)]
  end

  def test_it_counts_allocations_and_frees_and_drains
    kept = []
    tracker = VernierRs::HeapTracker.new.collect
    1000.times { make_widget && kept.push(make_widget) }
    tracker.drain
    late = make_widget
    GC.start
    tracker.lock

    assert_in_delta 2000, tracker.allocated_objects, 50
    assert_in_delta 1000, tracker.freed_objects, 50
    assert_nil tracker.stack(late)
    assert_equal tracker.allocated_objects - tracker.freed_objects, tracker.data[:samples].size
    assert_operator tracker.data[:weights].sum, :>=, kept.sum { ObjectSpace.memsize_of(_1) }
    assert_raises(VernierRs::Error) { tracker.collect }
  end

  def test_it_keeps_objects_alive_only_once_it_is_locked
    isolated do
      widgets = -> { GC.start || ObjectSpace.each_object(Widget).count }
      tracker = VernierRs::HeapTracker.track do
        1000.times { make_widget }

        assert_operator widgets.call, :<, 50
        @held = Array.new(1000) { make_widget }
      end
      @held.clear

      assert_operator widgets.call, :>=, 1000
      assert_operator tracker.allocated_objects, :>=, 2000
    end
  end

  def test_the_classes_on_its_stacks_can_be_collected_and_keep_their_names
    isolated do
      base = Class.new
      made = nil
      tracker = VernierRs::HeapTracker.track do
        made = Array.new(200) do
          Class.new(base) { class_eval("def make = Object.new", __FILE__, __LINE__) }.new.make
        end
        GC.start

        assert_operator base.subclasses.size, :<, 20
      end

      assert(made.all? do |object|
        tracker.stack(object).frames.any? { _1.label.end_with?("#make") }
      end)
    end
  end

  def test_objects_are_found_after_they_move
    isolated do
      kept = []
      tracker = VernierRs::HeapTracker.track do
        2000.times { kept.push(make_widget) && Object.new }
        GC.verify_compaction_references(expand_heap: true, toward: :empty)
      end
      GC.verify_compaction_references(expand_heap: true, toward: :empty)

      assert_operator GC.stat(:total_moved_objects), :>, 1000
      assert_equal [method(:make_widget).source_location.last],
                   kept.map { line_of(tracker, _1) }.uniq
    end
  end

  def test_its_size_follows_the_live_objects
    isolated do
      VernierRs::HeapTracker.track do |tracker|
        kept = Array.new(300_000) { make_widget }

        assert_includes (16 * kept.size)..(48 * kept.size), ObjectSpace.memsize_of(tracker)
        kept.clear
        GC.start

        assert_operator ObjectSpace.memsize_of(tracker), :<, 1_000_000
      end
    end
  end

  def test_a_tracker_that_is_dropped_while_collecting_does_no_harm
    isolated do
      Thread.new { 5.times { VernierRs::HeapTracker.new.collect } }.join
      3.times { Array.new(10_000) { make_widget } && GC.start }
      made = nil

      refute_nil VernierRs::HeapTracker.track { made = make_widget }.stack(made)
    end
  end

  def test_it_goes_on_in_a_forked_child
    VernierRs::HeapTracker.track do |tracker|
      before = make_widget

      isolated do
        [before, make_widget, GC.start].first(2).each { |widget| refute_nil tracker.stack(widget) }
      end
    end
  end

  private

  def make_widget = Widget.new

  def line_of(tracker, object) = tracker.stack(object).frames.find { _1.filename == __FILE__ }.line
end
