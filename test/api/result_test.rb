# frozen_string_literal: true

require "test_helper"

class ResultTest < ProfilerTest
  def test_totals_agree_with_the_samples
    result = VernierRs.profile { first_work(0.05) || Thread.new { sleep 0.05 }.join }
    samples = result.each_sample.to_a

    assert_equal [samples.size, samples.sum(&:last), samples.map(&:first).uniq.size],
                 [result.total_samples, result.total_weights, result.total_unique_samples]
    assert_equal result.total_weights,
                 result.meta[:collected_samples] + result.meta[:dropped_samples].values.sum
    assert_match(/ \d+ threads, #{samples.size} samples/, result.inspect)
  end

  def test_times_are_on_the_right_clocks
    ids = [Process::CLOCK_REALTIME, Process::CLOCK_MONOTONIC]
    clocks = -> { ids.map { Process.clock_gettime(_1, :nanosecond) } }
    before = clocks.call
    result, took = profile_timed { sleep 0.05 }
    real, monotonic = before.zip(clocks.call).map { |from, to| (from - 50_000_000)..to }

    [result.started_at, result.end_time].each { |time| assert_includes real, time }
    [result.meta[:started_at], *result.main_thread[:timestamps]].each do |time|
      assert_includes monotonic, time
    end
    assert_operator result.elapsed_seconds, :>=, took
  end

  def test_threads_are_keyed_by_object_id_and_know_their_role
    result = nil
    starter = Thread.new { result = VernierRs.profile { sleep 0.01 } }.join

    assert_equal [false, true],
                 result.threads.fetch(starter.object_id).values_at(:is_main, :is_start)
    main = result.threads.fetch(Thread.main.object_id)
    assert_equal [$PROGRAM_NAME, Process.pid, true, false],
                 main.values_at(:name, :tid, :is_main, :is_start)
    assert_equal Process.pid, result.pid
  end

  def test_an_unnamed_thread_is_named_for_its_block_whatever_its_class_overrides
    rude = Class.new(Thread) do
      %i[name inspect to_s status].each { |name| define_method(name) { raise name.to_s } }
    end
    thread = nil
    result = VernierRs.profile { (thread = rude.new { nil }).join }

    assert_equal "#{__FILE__}:#{__LINE__ - 2} (#{thread.object_id})",
                 result.threads.fetch(thread.object_id)[:name]
  end
end
