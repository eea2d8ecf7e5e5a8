# frozen_string_literal: true

require "test_helper"

class MergeTest < ProfilerTest
  def test_processes_keep_their_threads_their_time_and_their_place_on_the_clock
    parent = VernierRs.profile(interval: 1000, metadata: { app: "shop" }, hooks: :memory_usage) do
      first_work(0.05)
    end
    isolated do
      VernierRs.profile(interval: 400, out: path("child.json"), hooks: :memory_usage) do
        second_work(0.05)
      end
    end
    child = VernierRs::Result.load(path("child.json"))
    merged = VernierRs::Result.merge([child, parent]).write(out: path("all.json"))

    assert_equal [200, { app: "shop" }], merged.meta.values_at(:interval, :user_metadata)
    assert_equal [parent.started_at, child.end_time], [merged.started_at, merged.end_time]
    assert_in_delta seconds_in(parent, "first_work"), seconds_in(merged, "first_work"), 1e-9
    assert_in_delta seconds_in(child, "second_work"), seconds_in(merged, "second_work"), 1e-9
    assert_equal parent.threads.size + child.threads.size, merged.threads.size
    assert_equal([parent.pid.to_s, child.pid.to_s], firefox(merged)["counters"].map { _1["pid"] })
    viewing("all.json") do |ask|
      [parent, child].each { assert_includes ask.call("thread", "list"), _1.pid.to_s }
    end
  end

  def test_a_profile_without_a_date_leaves_the_others_aligned
    parts = [0, 1e12, 1e12 + 5000].each_with_index.map do |date, pid|
      document = JSON.parse(File.read(path(sketch("p.json", { "main" => [["a", 1000]] }, pid:))))
      document["meta"]["startTime"] = date
      VernierRs::Result.load(StringIO.new(document.to_json))
    end

    assert_in_delta 6, VernierRs::Result.merge(parts).elapsed_seconds
  end

  def test_stretches_of_one_thread_are_one_thread
    parts = Array.new(2) { VernierRs.profile { sleep 0.01 }.tap { sleep 0.001 } }
    merged = VernierRs::Result.merge(parts)

    assert_equal parts.first.threads.keys, merged.threads.keys
    assert_equal parts.sum(&:total_weights), merged.total_weights
  end

  def test_heaps_of_different_rates_add_up
    parts = [1.0, 0.1].map do |sample_rate|
      VernierRs.trace_retained(sample_rate:) { @kept = Array.new(900) { +"x" } }
    end
    merged = VernierRs::Result.merge(parts)

    assert_equal parts.sum(&:total_bytes), merged.total_bytes
    assert_equal parts.sum { _1.by_class.dig("String", :objects) },
                 merged.by_class.dig("String", :objects)
  end

  def test_time_and_memory_do_not_mix
    parts = [VernierRs.profile(out: path("a.json")) { nil },
             VernierRs.trace_retained(out: path("b.json")) { nil }]
    cause = "a profile of wall time can't be mixed with one of retained memory"

    assert_equal cause, assert_raises(VernierRs::Error) { VernierRs::Result.merge(parts) }.message
    [%w[view], %w[diff], %w[merge -o c.json]].each do |command|
      assert_match(/"a.json" \w+ "b.json": #{cause}\n\z/,
                   vernier_rs(*command, "a.json", "b.json").err)
    end
    [[], nil, [1]].each { |list| assert_raises(ArgumentError) { VernierRs::Result.merge(list) } }
  end

  def test_the_commands_merge_convert_and_filter
    sketch("a.json", { "main" => [["a;b", 3]], "pool" => [["Thread::Queue#pop", 9, :blocked]] })
    sketch("b.json", { "main" => [["a;c", 2]] }, pid: 2, interval: 2.0)
    succeeded(vernier_rs("merge", "a.json", "b.json", "--output", "all.pb.gz"))
    succeeded(vernier_rs("convert", "all.pb.gz", "all.json"))

    assert_equal 16_000_000, pprof_total("all.pb.gz", "-unit=ns")
    outcome = vernier_rs("convert", "all.json", "--format", "collapsed", "--state", "active")
    assert_equal "(thread main);a;b 3\n(thread main);a;c 4\n", succeeded(outcome).out
    assert_includes vernier_rs("convert", "all.json", "all.svg").err,
                    "no extension that says its format"
  end
end
