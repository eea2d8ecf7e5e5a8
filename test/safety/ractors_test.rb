# frozen_string_literal: true

require "test_helper"

# These run in new processes: a forked child can't always start a Ractor.
class RactorsTest < ProfilerTest
  # A double free then aborts.
  STRICT_MALLOC = { "GLIBC_TUNABLES" => "glibc.malloc.tcache_count=0",
                    "MALLOC_PERTURB_" => "165" }.freeze

  def test_work_in_a_ractor_is_on_its_own_thread
    clock, elsewhere, on_main = figures(<<~RUBY)
      result = VernierRs.profile do
        puts ractor_value(Ractor.new { Work.timed { Work.first_work } })
      end
      result.threads.values.partition { !_1[:is_main] }.each do |threads|
        puts seconds_in(result, "first_work", threads:)
      end
    RUBY

    assert_time clock, elsewhere
    assert_equal 0, on_main
  end

  def test_ractors_that_collect_in_parallel_get_the_right_answers
    assert_equal [30_000] * 9, figures(<<~RUBY)
      VernierRs.profile(interval: 50) do
        3.times do
          ractors = Array.new(3) { Ractor.new { Array.new(30_000, &:to_s).size } }
          puts ractors.map { ractor_value(_1) }
        end
      end.to_firefox
    RUBY
  end

  def test_a_ractor_still_waiting_at_the_stop_is_reported_without_a_guess
    waited, unsampled, dropped = figures(<<~RUBY)
      result = VernierRs.profile { Ractor.new { sleep }; puts timed { sleep 0.5 } }
      puts seconds_in(result, "(not sampled)", state: Readings::BLOCKED),
           result.meta[:dropped_samples][:other_ractor] * 500e-6
    RUBY

    assert_time waited, unsampled, share: 0.3
    assert_time dropped, unsampled
  end

  def test_gc_pauses_are_still_seen_after_a_ractor_is_collected
    assert_operator figures(<<~RUBY).first, :>=, 10
      GC.disable
      Thread.new { 5.times { ractor_value(Ractor.new { 1 }) } }.join
      sleep 0.05
      result = VernierRs.profile { GC.enable; 10.times { GC.start } }
      puts markers(result.main_thread, "GC pause").size
    RUBY
  end

  def test_watching_allocations_beside_a_ractor_works_or_is_a_clear_error
    outcomes = succeeded(run_script(<<~RUBY, "-W0")).out.lines(chomp: true)
      build = -> { repeat_for(0.7) { Class.new && "a" * 130 } }
      rival = -> { Ractor.new { loop { Array.new(20_000, &:to_s) && GC.start(full_mark: false) } } }
      [-> { rival.call && build.call }, build].each do |work|
        puts((VernierRs.profile(allocation_interval: 5) { work.call }.class rescue $!.message))
      end
      $stdout.flush
      exit!(0)
    RUBY

    assert_equal 2, outcomes.size
    expected = capable?(:allocations_beside_ractors) ? /Result|Ractor/ : /can crash this Ruby/
    outcomes.each { assert_match(expected, _1) }
  end

  def test_hooks_come_and_go_while_other_ractors_are_in_them
    outcome = run_script(<<~RUBY, "-W0", env: STRICT_MALLOC)
      Thread.new { loop { ractor_value(Ractor.new { Array.new(20_000, &:to_s).size }) } }
      repeat_for(3) do
        VernierRs.trace_retained(gc: false) do
          VernierRs.profile(allocation_interval: 7) { Thread.pass }
        end
      rescue VernierRs::Error => e
        raise unless e.message.include?("Ractor")
      end
      exit!(0)
    RUBY

    succeeded(outcome)
  end

  needs :malloc, :memory_account
  def test_the_heap_is_not_walked_while_another_ractor_grows_it
    succeeded(run_script(<<~RUBY, "-W0", env: STRICT_MALLOC))
      KEPT = Array.new(500_000) { Object.new }
      VernierRs.profile(mode: :malloc, out: "alone.json") { nil }
      Ractor.new { loop { Array.new(400_000, &:to_s) } }
      repeat_for(2) { VernierRs.profile(mode: :malloc, out: "beside.json") { Thread.pass } }
      exit!(0)
    RUBY
    alone, beside = %w[alone beside].map { succeeded(vernier_rs("view", "#{_1}.json")).out }

    assert_match(/^RSS .* live objects/, alone)
    assert_match(/^RSS .* objects' slots.*^Note +another Ractor was running/m, beside)
    refute_match(/garbage/, beside)
  end

  def test_at_exit_blocks_are_listed_safely_while_another_ractor_marks_objects
    succeeded(run_script(<<~RUBY, "-W0", env: STRICT_MALLOC))
      at_exit { nil }
      Ractor.new { loop { Array.new(20_000, &:to_s) && Ractor.make_shareable([Time.now, 1..2]) } }
      repeat_for(2) { VernierRs.const_get(:LastAtExit).others_pending? }
      exit!(0)
    RUBY
  end

  # The other Ractor never waits, so no hook hears of it, and its collections free ended threads.
  needs :bursts, :allocations_beside_ractors
  def test_bursts_survive_a_ractor_that_frees_the_last_thread_to_run
    succeeded(run_script(<<~RUBY, "-W0", env: STRICT_MALLOC))
      Ractor.new { loop { Work.spin(0.002) || GC.start(full_mark: false) } }
      sleep 0.1
      VernierRs.start_profile(interval: 10_000, allocation_interval: 500, duty_cycle: 0.002)
      def leave_a_thread = Thread.new { Thread.new { 20_000.times { Object.new } } && nil } && nil
      repeat_for(3) { leave_a_thread || sleep(0.1) }
      exit!(0)
    RUBY
  end

  def test_starting_inside_a_ractor_is_a_clear_error
    script = "puts ractor_value(Ractor.new { VernierRs.profile {} rescue $!.inspect })"

    assert_match(/VernierRs::Error: profile from the main Ractor/,
                 succeeded(run_script(script, "-W0")).out)
  end

  def test_a_ractor_that_was_already_computing_is_not_shown_as_blocked
    clock, running = figures(<<~RUBY)
      ractor = Ractor.new { Work.spin(0.6); sleep 0.001 }
      sleep 0.1
      result = VernierRs.profile { puts timed { ractor_value(ractor) } }
      puts seconds_in(result, "(not sampled)", state: Readings::RUNNING)
    RUBY

    assert_time clock, running, share: 0.3
  end

  def test_a_collection_leaves_another_ractors_tracing_on
    assert_equal [100], figures(<<~RUBY)
      VernierRs.profile do
        ractor = Ractor.new do
          calls = 0
          trace = TracePoint.new(:call) { calls += 1 if _1.method_id == :nested }
          trace.enable(target_thread: nil) { sleep 0.3; Work.nested(99) {} }
          calls
        end
        sleep 0.1
        GC.start
        puts ractor_value(ractor)
      end
    RUBY
  end
end
