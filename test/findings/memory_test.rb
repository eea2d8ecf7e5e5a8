# frozen_string_literal: true

require "test_helper"

class MemoryFindingsTest < ProfilerTest
  FOUR_CASES = {
    nil => "80_000.times { 'x' * 1000 }",
    leak: "CACHE = Array.new(50_000) { 'x' * 1000 }",
    native_leak: "require 'zlib'; OPEN = Array.new(800) { Zlib::Deflate.new << 'x' }",
    bloat: "KEPT = []; Thread.new { Array.new(80_000) { 'x' * 1000 }" \
           ".each_slice(100) { KEPT << _1.last } }.join"
  }.freeze

  def remember(cache, key) = cache[key] = "x" * 4000

  def trace_for_a_while(after: nil)
    VernierRs.trace_retained do
      after&.call
      100.times { |step| sleep(0.006) && 10.times { yield step, _1 } }
    end
  end

  def snapshot_after(source)
    succeeded(run_script("#{source}; 2.times { GC.start }; VernierRs.heap_snapshot(out: 'h.json')"))
    VernierRs::Result.load(path("h.json"))
  end

  def test_steady_growth_but_not_a_cache_that_is_full_or_has_a_limit
    leaky, limited, warm = Array.new(3) { {} }
    sick = trace_for_a_while { |*key| remember(leaky, key) }
    cured = trace_for_a_while do |*key|
      remember(limited, key) && limited.size > 400 && limited.shift
    end
    found = assert_finds(:leak, sick, /grew steadily to 4.\d MB/, at: :remember)

    assert_in_delta 4_000_000, found[:bytes], 200_000
    assert_operator cured.total_bytes, :<, sick.total_bytes / 2
    refute_finds :leak, cured
    refute_finds(:leak, trace_for_a_while do |step, index|
                          step < 40 && remember(warm, [step, index])
                        end)
  end

  def test_growth_that_begins_after_a_larger_boot
    tables = []
    boot = -> { (tables << Array.new(60) { "x" * 1_000_000 }) && sleep(0.3) }
    sick, cured = [1000, 500].map do |limit|
      cache = {}
      trace_for_a_while(after: boot) do |*key|
        sleep(0.001) && remember(cache, key) && cache.size > limit && cache.shift
      end
    end

    assert_finds :leak, sick, /grew steadily to 4.\d MB/, at: :remember
    refute_finds :leak, cured
  end

  needs :heap_snapshot
  def test_one_holder_of_most_of_a_heap
    sick = snapshot_after("CACHE = Array.new(30_000) { 'x' * 1000 }")

    assert_finds :leak, sick, /\ALeak suspect: CACHE holds 3[12].\d MB/
    refute_finds :bloat, sick
    assert_empty snapshot_after("CACHE = Array.new(100) { 'x' * 1000 }").findings
  end

  needs :heap_snapshot, :malloc_statistics
  def test_memory_that_a_peak_left_behind
    sick, cured = [[1, 80_000], [80, 1000]].map do |batches, size|
      snapshot_after(<<~RUBY.chomp)
        KEPT = []
        batch = -> { Array.new(#{size}) { "x" * 1000 }.each_slice(100) { KEPT << _1.last } }
        #{batches}.times { Thread.new(&batch).join && GC.start }
      RUBY
    end

    assert_operator assert_finds(:bloat, sick, /mostly by malloc/)[:bytes], :>, 40_000_000
    assert_operator cured.memory[:rss], :<, sick.memory[:rss] / 2
    refute_finds :leak, sick
    refute_finds :bloat, cured
  end

  needs :heap_snapshot, :malloc_statistics
  def test_a_snapshot_and_a_diff_both_tell_the_four_cases_apart
    FOUR_CASES.each do |rule, source|
      found = snapshot_after("VernierRs.heap_snapshot(out: 'before.json'); #{source}").findings
      changed = JSON.parse(succeeded(vernier_rs("diff", "before.json", "h.json", "--json")).out)

      assert_equal [*rule], found.map { _1[:rule] }
      assert_equal([*rule], changed.fetch("findings").map { _1["rule"].to_sym })
    end
  end

  needs :heap_snapshot
  def test_a_diff_opens_with_the_holder_that_grew
    snapshot_after("VernierRs.heap_snapshot(out: 'before.json'); #{FOUR_CASES[:leak]}")

    assert_match(/\A1\. Leak suspect: living objects grew by \d+\.\d MB, mostly in CACHE$/,
                 succeeded(vernier_rs("diff", "before.json", "h.json")).out)
  end

  needs :heap_snapshot, :malloc_statistics
  def test_a_servers_usual_slack_is_no_bloat
    healthy = snapshot_after(<<~RUBY.chomp)
      LIVE = Array.new(60_000) { "x" * 1000 }
      KEPT = []
      Thread.new { Array.new(65_000) { "x" * 1000 }.each_slice(100) { KEPT << _1.last } }.join
    RUBY
    free = healthy.memory.values_at(:free_slots, :malloc_free).sum

    assert_includes 0.35..0.5, free.fdiv(healthy.memory[:rss])
    refute_finds :bloat, healthy
  end
end
