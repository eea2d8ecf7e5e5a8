# frozen_string_literal: true

require "test_helper"

# Beside ObjectSpace.trace_object_allocations. On Ruby 3.3 its hook sets off collections, in which
# the VM calls no other hook.
class ObjectTracingTest < ProfilerTest
  # Most collections then begin in that hook's malloc, and not for lack of slots.
  SMALL_MALLOC_LIMIT = {
    "RUBY_GC_MALLOC_LIMIT" => "300000", "RUBY_GC_MALLOC_LIMIT_MAX" => "300000",
    "RUBY_GC_OLDMALLOC_LIMIT" => "500000", "RUBY_GC_OLDMALLOC_LIMIT_MAX" => "500000"
  }.freeze

  # Runs +start+ before the tracing and after it. Yields the figures that +report+ gives.
  def in_both_orders(start, report, leaks: 50_000, lines: true)
    [start, "ObjectSpace.trace_object_allocations_start"].permutation do |first, second|
      outcome = run_script(<<~RUBY, "-W0", "-robjspace", env: SMALL_MALLOC_LIMIT)
        Leak, Litter = Class.new, Class.new
        def counts(result) = %w[Leak Litter].map { result.by_class.dig(_1, :objects).to_i }
        Array.new(200_000) { Object.new }.clear
        #{first}; #{second}
        kept, line = Array.new(#{leaks}) { Litter.new && Litter.new && Leak.new }, __LINE__
        puts kept.count { ObjectSpace.allocation_sourceline(_1) == line }, (#{report})
      RUBY
      traced, *figures = succeeded(outcome).out.split.map(&:to_i)

      assert_equal leaks, traced if lines
      yield figures
    end
  end

  def retained(**options) = "c = VernierRs::Collector.new(:retained, **#{options}); c.start"

  def test_a_retained_profile_is_exact
    # Ruby 3.3 loses the lines of objects that move, with no profiler too.
    { retained => true, "GC.auto_compact = true; #{retained}" => false }.each do |start, lines|
      in_both_orders(start, "counts(c.stop)", lines:) do |leaks, litter|
        assert_equal 50_000, leaks
        assert_operator litter, :<, 20
      end
    end
  end

  def test_a_draining_profile_sees_the_frees
    report = "c.drain; kept.slice!(1000..); others = Array.new(200_000) { Litter.new }; " \
             "counts(c.stop)"
    in_both_orders(retained, report) do |leaks, litter|
      assert_in_delta 1000, leaks, 20
      assert_operator litter, :<, 20
    end
  end

  def test_a_sampled_heap_estimates_with_and_without_bursts
    [1.0, 0.5].each do |duty_cycle|
      start = retained(sample_rate: 0.02, duty_cycle:, gc: false)
      in_both_orders(start, "counts(c.flush)", leaks: 200_000) do |leaks, litter|
        assert_in_delta 200_000, leaks, duty_cycle < 1 ? 100_000 : 30_000
        assert_operator litter, :<, 4000
      end
    end
  end

  def test_a_heap_tracker_knows_each_object
    report = "GC.start; t.lock; [kept.count { t.stack_idx(_1) }, t.freed_objects]"
    in_both_orders("t = VernierRs::HeapTracker.new.collect", report) do |known, freed|
      assert_equal 50_000, known
      assert_in_delta 100_000, freed, 500
    end
  end

  def test_allocations_are_sampled
    start = "VernierRs.start_profile(allocation_interval: 10)"
    in_both_orders(start, "counts(VernierRs.stop_profile)") do |leaks, litter|
      assert_in_epsilon 50_000, leaks, 0.1
      assert_in_epsilon 100_000, litter, 0.1
    end
  end

  needs :heap_snapshot
  def test_a_heap_snapshot_counts_the_traced_objects
    in_both_orders(retained, "counts(VernierRs.heap_snapshot)") do |leaks, _|
      assert_equal 50_000, leaks
    end
  end
end
