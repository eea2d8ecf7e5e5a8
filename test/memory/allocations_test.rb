# frozen_string_literal: true

require "test_helper"
require "objspace"

class AllocationsTest < ProfilerTest
  Widget = Class.new

  def size_of(object) = capable?(:object_sizes) ? ObjectSpace.memsize_of(object) : 0

  def test_each_allocation_has_its_thread_stack_time_class_and_size
    result = VernierRs.profile(allocation_interval: 1) do
      named_thread("maker") { 100.times { make_text } }.join
    end
    thread = thread_named(result, "maker")
    made = allocations_in(result, "make_text", thread).select { _1[:classes] == "String" }

    assert_equal [[1, size_of(make_text)]] * 100,
                 made.map { _1.values_at(:weights, :bytes) }
    assert(made.all? { _1[:timestamps].between?(thread[:started_at], thread[:stopped_at]) })
    assert_empty allocations_in(result, "make_text", result.main_thread)
  end

  def test_the_count_is_predictable_and_alternating_sites_share_it
    result = VernierRs.profile(allocation_sample_rate: 100) do
      100_000.times { make_widget && make_text }
    end
    counts = %w[make_widget make_text].map { allocations_in(result, _1).size }

    assert_in_delta 2000, counts.sum, 4
    assert_in_delta 1000, counts.first, 150
    assert_equal({ objects: counts.first * 100,
                   bytes: counts.first * 100 * size_of(Widget.new) },
                 result.by_class.fetch("AllocationsTest::Widget"))
    assert_equal result.by_class.values.sum { _1[:bytes] }, result.total_bytes
  end

  def test_the_total_matches_the_vms_own_count
    counted = nil
    result = VernierRs.profile(allocation_interval: 1) do
      before = GC.stat(:total_allocated_objects)
      2000.times { |index| "item #{index}".split.to_h { [_1, Class.new] } }
      counted = GC.stat(:total_allocated_objects) - before
    end

    assert_in_delta counted, result.by_class.values.sum { _1[:objects] }, 100
  end

  def test_nested_profiles_keep_their_own_intervals
    inner = nil
    outer = VernierRs.profile(allocation_interval: 10) do
      inner = VernierRs.profile(allocation_interval: 1) { 1000.times { make_widget } }
      1000.times { make_widget }
    end

    assert_equal 1000, inner.by_class.dig("AllocationsTest::Widget", :objects)
    assert_in_delta 2000, outer.by_class.dig("AllocationsTest::Widget", :objects), 50
  end

  def test_sampled_objects_are_not_kept_alive
    VernierRs.profile(allocation_interval: 1) do
      2000.times { make_widget }
      GC.start

      assert_operator ObjectSpace.each_object(Widget).count, :<, 100
    end
  end

  def test_the_viewer_shows_classes_and_bytes
    result = VernierRs.profile(allocation_interval: 10, out: path("p.json")) do
      5000.times { make_text }
    end
    table = read_profile(path("p.json")).dig("threads", 0, "jsAllocations")

    assert_equal "String", table["className"].tally.max_by(&:last).first
    assert_equal result.total_bytes, table["weight"].sum
    viewing("p.json") { |ask| assert_includes ask.call("thread", "list"), "t-0" }
  end

  needs :object_sizes
  def test_autorun_prints_the_classes
    env = { "VERNIER_ALLOCATION_INTERVAL" => "10" }
    script = "50_000.times { 'x' * 1000 }"
    summary = succeeded(run_ruby("-rvernier_rs/autorun", "-e", script, env:)).err

    assert_match(/classes allocated\n +5\d\.\d MB .* String$/, summary)
  end

  def test_a_profile_without_objects_has_no_bytes_to_tell
    assert_raises(VernierRs::Error) { VernierRs.profile { nil }.total_bytes }
  end

  private

  def make_text = "x" * 5000

  def make_widget = Widget.new

  # Only those that aren't the VM's own caches.
  def allocations_in(result, label, thread = result.main_thread)
    columns = thread[:allocations]
    rows = columns.values.transpose.map { |values| columns.keys.zip(values).to_h }
    rows.select do |row|
      row[:classes] != "(internal)" && labels(result, row[:samples]).any? { _1.include?(label) }
    end
  end
end
