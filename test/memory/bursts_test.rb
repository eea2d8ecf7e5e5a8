# frozen_string_literal: true

require "test_helper"

# A run here is far shorter than the minute that close estimates need. The plan's own tests
# simulate those.
class BurstsTest < ProfilerTest
  Dense = Class.new
  Sparse = Class.new
  OPTIONS = { allocation_interval: 50, duty_cycle: 0.1, interval: 100_000 }.freeze

  def test_dense_code_sparse_code_and_a_c_call_in_several_threads_are_all_counted
    text = "a " * 200
    turn = -> { dense(600) && 200.times { Sparse.new && Math.sqrt(20.times.sum) } && text.split }
    result = VernierRs.profile(**OPTIONS) do
      Array.new(3) { Thread.new { 1500.times { turn.call && Thread.pass } } }.each(&:join)
    end

    { Dense => 600, Sparse => 200, String => 200 }.each do |kind, each_turn|
      assert_in_epsilon 4500 * each_turn, count(result, kind), 0.35, kind
    end
  end

  def test_work_that_follows_a_wait_is_counted_in_any_thread
    jobs = Queue.new
    worker = parked_thread("worker") { dense(20_000) while jobs.pop }
    result = VernierRs.profile(**OPTIONS) do
      150.times { (jobs << true) && sleep(0.01) }
      jobs.close && worker.join
    end

    assert_in_epsilon 3_000_000, count(result, Dense), 0.25
  end

  def test_a_new_thread_that_waits_for_its_first_turn_holds_up_no_burst
    result = VernierRs.profile(**OPTIONS) do
      Array.new(10) { Thread.new { nil }.tap { dense(200_000) } }.each(&:join)
    end

    assert_in_epsilon 2_000_000, count(result, Dense), 0.25
  end

  def test_fibers_that_never_run_again_hold_up_no_burst
    result = VernierRs.profile(**OPTIONS) { 20_000.times { [1].each.next && dense(50) } }

    assert_in_epsilon 1_000_000, count(result, Dense), 0.25
  end

  def test_a_heap_in_bursts_estimates_a_leak_and_sees_deaths_between_them
    kept = []
    result = VernierRs.trace_retained(sample_rate: 0.01, duty_cycle: 0.1) do
      1_000_000.times { (kept << Sparse.new) && dense(2) }
    end

    assert_in_epsilon kept.size, count(result, Sparse), 0.25
    assert_operator count(result, Dense), :<=, 500
    assert_equal [0.01, (0.1 if capable?(:bursts))],
                 result.meta.values_at(:sample_rate, :duty_cycle)
    assert_sampler_gone
  end

  def test_a_profile_of_every_object_may_come_and_go_meanwhile
    inner = nil
    outer = VernierRs.profile(**OPTIONS) do
      dense(1_000_000)
      inner = VernierRs.profile(allocation_interval: 1) { dense(50_000) }
      dense(1_000_000)
    end

    assert_equal 50_000, count(inner, Dense)
    assert_in_epsilon 2_050_000, count(outer, Dense), 0.25
  end

  needs :bursts
  def test_the_objects_come_in_runs
    result = VernierRs.profile(**OPTIONS, allocation_interval: 10) do
      200.times { |turn| VernierRs.with_labels(turn:) { dense(100) } }
    end
    seen = 200.times.count { count(result.select(labels: { turn: _1 }), Dense).positive? }

    assert_includes 1..100, seen
  end

  needs :bursts
  def test_the_first_profile_of_a_process_has_them_too
    outcome = run_script(<<~RUBY)
      result = VernierRs.profile(**#{OPTIONS}, allocation_interval: 10) do
        200.times { |turn| VernierRs.with_labels(turn:) { 100.times { Object.new } } }
      end
      puts 200.times.count { result.select(labels: { turn: _1 }).by_class.key?("Object") }
    RUBY

    assert_includes 1..100, Integer(succeeded(outcome).out)
  end

  def test_a_paced_rate_falls_in_dense_code_and_its_weights_make_up_for_that
    result = VernierRs.profile(allocation_interval: 100, paced: true, interval: 100_000) do
      dense(30_000_000)
    end

    assert_operator result.main_thread[:allocations][:weights].max, :>=, 4
    assert_in_delta 30_000_000, count(result, Dense), 10_000_000
  end

  def test_a_paced_heap_weighs_each_survivor_by_the_rate_that_it_was_sampled_at
    kept = []
    result = VernierRs.trace_retained(sample_rate: 0.01, paced: true) do
      4_000_000.times { (kept << Sparse.new) && dense(2) }
    end
    saved = VernierRs::Result.load(StringIO.new(result.to_firefox))

    assert_operator result.main_thread[:allocations][:weights].uniq.size, :>, 1
    assert_in_delta 1, count(saved, Sparse).fdiv(kept.size), 0.45
    assert_equal count(saved, Sparse) * 40, saved.by_class[Sparse.name][:bytes]
  end

  def test_a_forked_child_may_leave_them_behind_or_begin_its_own
    collector = VernierRs::Collector.new(:retained, sample_rate: 0.01, duty_cycle: 0.1)
    collector.start
    isolated do
      dense(100_000)
      own = VernierRs.profile(**OPTIONS) { dense(2_000_000) }

      assert_in_epsilon 2_000_000, count(own, Dense), 0.25
      assert_sampler_gone
    end
    collector.stop
  end

  def test_another_ractor_ends_the_bursts_and_not_the_program
    outcome = run_script(<<~RUBY, "-W0")
      begin
        result = VernierRs.profile(**#{OPTIONS}) do
          100_000.times { Object.new }
          Work.ractor_value(Ractor.new { 500_000.times { [] } })
          1_000_000.times { Object.new }
        end
        puts (result.by_class["Object"][:objects] / 1.1e6).round
      rescue VernierRs::Error => e
        puts e.message[/Ractor/]
      end
    RUBY

    assert_equal capable?(:allocations_beside_ractors) ? "1\n" : "Ractor\n", succeeded(outcome).out
  end

  needs :bursts
  def test_a_short_profile_says_so
    succeeded(vernier_rs("run", "--mode", "retained", "--sample-rate", "0.05", "--duty-cycle=0.1",
                         "-o", "b.json", RbConfig.ruby, "-e", "KEPT = Array.new(60_000) { [] }"))
    report = succeeded(vernier_rs("view", "b.json")).out

    assert_match(/^Retained .* in bursts \(±\d+%\)$/, report)
    assert_match(/^Note .*the objects are from \d+ bursts?, too few to trust/, report)
    assert_match(/±.* lines that retained/, report)
  end

  def test_a_rate_above_the_duty_cycle_is_refused
    [{ allocation_interval: 10 }, { mode: :retained }].each do |options|
      error = assert_raises(ArgumentError) { VernierRs.profile(**options, duty_cycle: 0.05) { 1 } }

      assert_match(/\Aduty_cycle must be at least (0\.1|1\.0), /, error.message)
    end
    assert_raises(ArgumentError) { VernierRs.profile(duty_cycle: 0) { nil } }
  end

  private

  def dense(count) = count.times { Dense.new }

  def count(result, kind) = result.by_class.dig(kind.name, :objects).to_i
end
