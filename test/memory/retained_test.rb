# frozen_string_literal: true

require "test_helper"
require "objspace"

class RetainedTest < ProfilerTest
  Leak = Class.new
  Litter = Class.new
  LEAK = "RetainedTest::Leak"

  def setup = @kept = []

  def teardown
    @kept.clear
    super
  end

  def test_evaluated_code_that_is_gone_is_not_retained
    script = "p Array.new(3) { VernierRs.trace_retained { 100.times { eval 'Object.new' } }" \
             ".total_bytes }.last"

    # The GC scans the machine stack conservatively, so a few objects may stay, but not a hundred.
    assert_operator Integer(succeeded(run_script(script)).out), :<, 1000
  end

  def test_the_profilers_own_objects_are_left_out
    script = "p VernierRs.trace_retained { |collector| $kept = collector.snapshot.to_html }" \
             ".total_bytes"
    output = run_script(script)

    assert_operator Integer(succeeded(output).out), :<, 1000
  end

  def test_only_survivors_are_reported_and_with_their_final_sizes
    @kept << ("old" * 1_000_000)
    result = VernierRs.trace_retained do
      leak(1000)
      @kept << grow_later
      @kept.last << ("x" * 1_000_000)
    end

    assert_equal({ objects: 1000, bytes: @kept.grep(Leak).sum { ObjectSpace.memsize_of(_1) } },
                 result.by_class[LEAK])
    assert_in_delta ObjectSpace.memsize_of(@kept.last), bytes_in(result, "grow_later"), 1000
    assert_operator result.by_class.dig("RetainedTest::Litter", :objects).to_i, :<, 20
    assert_equal result.by_class.values.sum { _1[:bytes] }, result.total_bytes
  end

  def test_survivors_have_their_age_and_sites_their_frees
    middle = nil
    result = VernierRs.trace_retained do |collector|
      leak(300)
      middle = sleep(0.01) && collector.current_time
      sleep(0.01) && leak(100)
    end
    times, classes = result.main_thread[:allocations].values_at(:timestamps, :classes)
    sites = result.main_thread[:sites].values.select { _1[:allocated] >= 300 }
    born = times.select.with_index { |_, index| classes[index] == LEAK }

    assert_equal [300, 100], born.partition { _1 < middle }.map(&:size)
    assert_equal [0, 1], sites.map { _1[:freed].fdiv(_1[:allocated]).round(1) }.sort
  end

  def test_max_objects_thins_the_sample_and_says_so
    result = VernierRs.trace_retained(max_objects: 20_000) { leak(200_000) }

    assert_operator result.total_samples, :<=, 20_000
    assert_operator result.meta[:sample_rate], :<, 0.2
    assert result.meta[:thinned]
    assert_in_epsilon 200_000, result.by_class.dig(LEAK, :objects), 0.1
  end

  def test_a_snapshot_reads_the_heap_as_it_is_and_tracking_goes_on
    first = nil
    last = VernierRs.trace_retained do |collector|
      @kept << grow_later
      leak(100)
      first = collector.snapshot
      @kept.first << ("x" * 100_000)
      leak(50)
    end

    assert_equal([100, 150], [first, last].map { _1.by_class.dig(LEAK, :objects) })
    assert_operator bytes_in(last, "grow_later") - bytes_in(first, "grow_later"), :>=, 100_000
  end

  def test_a_snapshot_without_gc_leaves_out_what_awaits_sweeping
    VernierRs.trace_retained(gc: false) do |collector|
      leak(50_000)
      @kept.clear
      GC.start(immediate_sweep: false)
      count = GC.count

      assert_operator collector.snapshot.by_class.dig(LEAK, :objects).to_i, :<, 50
      assert_operator GC.count - count, :<=, 1
    end
  end

  def test_while_paused_or_draining_only_frees_are_seen
    result = VernierRs.trace_retained do |collector|
      leak(1000)
      collector.pause
      @kept.fill(nil, 0, 400) && leak(77) && GC.start
      collector.resume
      leak(10)
      collector.drain
      leak(77)
    end

    assert_in_delta 610, result.by_class.dig(LEAK, :objects), 5
  end

  def test_an_inner_profile_leaves_the_outer_one_alone
    inner = nil
    outer = VernierRs.trace_retained { (inner = VernierRs.trace_retained { leak(20) }) && leak(30) }

    assert_equal([20, 50], [inner, outer].map { _1.by_class.dig(LEAK, :objects) })
  end

  def test_compaction_stress_and_finalizers
    isolated do
      result = VernierRs.trace_retained do
        leak(2000)
        100.times do
          ObjectSpace.define_finalizer(Object.new, Integer.method(:sqrt)) && File.open(__FILE__)
        end
        GC.verify_compaction_references(expand_heap: true, toward: :empty)
        GC.stress = 1
        leak(5)
        GC.stress = false
      end

      assert_equal 2005, result.by_class.dig(LEAK, :objects)
    end
  end

  def test_a_forked_child_is_inert_and_can_track_for_itself
    result = VernierRs.trace_retained(out: path("p.json")) do |collector|
      leak(10)
      isolated do
        assert_equal 5, VernierRs.trace_retained { leak(5) }.by_class.dig(LEAK, :objects)
        assert_equal [0, []], [collector.stop.total_samples, Dir.children(folder)]
      end
    end

    assert_equal 10, result.by_class.dig(LEAK, :objects)
    assert_equal "bytes", read_profile(path("p.json")).dig("threads", 0, "samples", "weightType")
    viewing("p.json") { |ask| assert_includes ask.call("thread", "list"), "retained memory" }
  end

  def test_another_ractors_collection_gives_the_truth_or_an_error
    [[1, 500, 500..509], [0.02, 200_000, 180_000..220_000]].each do |sample_rate, count, expected|
      outcome = succeeded(run_script(<<~RUBY, "-W0")).out
        Kept = Class.new
        work = proc do
          $kept = Array.new(#{count}) { Kept.new; Kept.new }
          ractor_value(Ractor.new { GC.start; GC.compact; 1 })
        end
        count = lambda do
          VernierRs.trace_retained(sample_rate: #{sample_rate}, &work)
                   .by_class.dig("Kept", :objects)
        end
        puts((count.call rescue "\#{$!.result.total_samples} \#{$!.message}"))
      RUBY
      is_whole = RUBY_VERSION >= "4" && capable?(:allocations_beside_ractors)
      next assert_match(/\A0 the profile is incomplete: .*Ractor/, outcome) unless is_whole

      assert_includes expected, Integer(outcome)
    end
  end

  def test_a_collection_after_a_finished_ractor_turned_the_hooks_off_reads_no_stale_address
    { 1 => 100, 0.02 => 200 }.each do |rate, most|
      assert_equal "true\n", succeeded(run_script(<<~RUBY, "-W0")).out
        GC.disable
        Thread.new { 3.times { ractor_value(Ractor.new { 1 }) } }.join
        sleep 0.05
        collector = VernierRs::Collector.new(:retained, gc: false, sample_rate: #{rate})
        collector.start
        garbage = Array.new(300_000) { Object.new }
        GC.enable
        GC.start
        garbage.clear
        3.times { GC.start }
        GC.compact
        p(begin
          collector.stop.by_class.dig("Object", :objects).to_i < #{most}
        rescue
          $!.message.include?("Ractor")
        end)
      RUBY
    end
  end

  def test_a_profile_that_is_never_stopped_is_written_at_exit
    [{ mode: :retained }, { allocation_interval: 1 }].each do |options|
      outcome = run_script(<<~RUBY)
        def leaky = $kept = Array.new(1000) { Object.new }
        VernierRs.start_profile(out: "p.json", **#{options})
        leaky
        50_000.times { Object.new }
      RUBY

      assert_empty succeeded(outcome).err
      assert_profile_of "leaky", path("p.json")
    end
  end

  def test_a_snapshot_shows_no_class_that_only_the_profiler_holds
    VernierRs.trace_retained do |collector|
      sizes = Array.new(3) do
        100.times do
          Class.new { const_set(:BALLAST, "x" * 100_000) && def make = Object.new }.new.make
        end
        collector.snapshot.total_bytes
      end

      assert_operator sizes.max, :<, 2_000_000
    end
  end

  def test_snapshots_do_not_duplicate_stacks
    result = VernierRs.trace_retained do |collector|
      3.times { leak(100) && collector.snapshot && GC.compact }
    end
    samples, classes = result.main_thread[:allocations].values_at(:samples, :classes)

    assert_equal [300], samples.select.with_index { |_, index| classes[index] == LEAK }.tally.values
  end

  def test_the_leak_detector_reports_what_outlives_the_drain
    detector = VernierRs::MemoryLeakDetector.start_thread(
      collect_time: 0.3, drain_time: 0.05, out: path("p.json")
    )
    leak(10) && sleep(0.005) until File.exist?(path("p.json"))

    assert_includes 10..@kept.size, detector.result.by_class.dig(LEAK, :objects)
    assert_raises(ArgumentError) { VernierRs::MemoryLeakDetector.new(collect_time: -1) }
  end

  def test_the_example_finds_its_leak
    assert_match(/Receipt +\d{5,6} objects.*:16 .* 0% survive.*:17 .* 100% survive/m,
                 succeeded(run_ruby("#{ROOT}/examples/leak.rb")).out)
  end

  private

  def leak(count) = count.times { (@kept << Leak.new) && litter }

  def litter = Litter.new

  def grow_later = String.new

  def bytes_in(result, label)
    result.each_sample.sum { |stack, bytes| stack.to_s.include?(label) ? bytes : 0 }
  end
end
