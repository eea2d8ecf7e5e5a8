# frozen_string_literal: true

require "test_helper"

# Result#time_breakdown and #gvl_blame.
class BreakdownTest < ProfilerTest
  def test_each_part_matches_its_clock
    clocks = {}
    off_cpu = nil
    input = Random.new(1).bytes(100_000) * 40
    GC.start # Finalizing other tests' garbage would be running time inside the collections' clock.
    result = VernierRs.profile do
      named_thread("worker") do
        took = timed do
          clocks[:running] = cpu_timed { first_work(0.2) }
          clocks[:gc] = cpu_timed { 5.times { GC.start } }
          sleep 0.2
          clocks[:native] = cpu_timed { Zlib::Deflate.deflate(input) }
        end
        off_cpu = took - clocks.values.sum
      end.join
    end
    parts = result.time_breakdown(thread: "worker")

    clocks.each { |part, clock| assert_in_delta clock, parts[part], (0.1 * clock) + 0.04, part }
    # On a busy machine it also waits for a CPU, with the GVL or without it.
    assert_time off_cpu, parts.values_at(:blocked, :cpu_wait, :gvl_wait).sum
    assert_operator parts[:blocked], :>, 0.14
    loaded = VernierRs::Result.load(StringIO.new(result.to_firefox))
    assert_equal parts, loaded.time_breakdown(thread: "worker")
    worker = firefox(result)["threads"].find { _1["name"] == "worker" }
    on_cpu = worker.dig("samples", "threadCPUDelta").sum / 1e6

    assert_in_delta parts.values_at(:running, :gc, :native, :cpu_wait).sum, on_cpu, 0.02
  end

  def test_the_parts_add_up_to_each_threads_life_however_short
    result = VernierRs.profile do
      IO.pipe do |reader, writer|
        works = [-> { sleep 0.003 }, -> { first_work(0.15) }, -> { compress(1) },
                 -> { 999.times { writer.write("x") && reader.read(1) } }]
        works.each_with_index.map { |work, index| named_thread("worker #{index}", &work) }
             .each(&:join)
      end
    end

    Array.new(4) { thread_named(result, "worker #{_1}") }.each do |thread|
      life = (thread[:stopped_at] - thread[:started_at]) / 1e9

      assert_in_epsilon life, result.time_breakdown(thread: thread[:name]).values.sum, 0.01
    end
  end

  def test_computing_that_spans_the_whole_profile_is_seen
    input = Random.new(1).bytes(100_000) * 300
    worker = parked_thread("worker") { Zlib::Deflate.deflate(input) until input.frozen? }
    result = VernierRs.profile { sleep 0.3 }

    assert_operator result.time_breakdown(thread: worker)[:native], :>, 0.005
  ensure
    input.freeze
    worker.join
  end

  def test_short_c_calls_between_sleeps_are_computing
    input = Random.new(1).bytes(40_000)
    used = 0
    result = VernierRs.profile(interval: 5000) do
      600.times { (used += cpu_timed { Zlib::Deflate.deflate(input) }) && sleep(0.002) }
    end
    parts = result.time_breakdown(thread: Thread.current)

    # The calls also set off collections, which are long in a heap that other tests have filled.
    assert_operator parts[:native], :>, 0.5 * (used - parts[:gc])
  end

  def test_a_wait_is_charged_to_the_stack_the_thread_and_the_labels_that_held_the_gvl
    hog = waited = nil
    result = VernierRs.profile(out: path("p.json")) do
      hog = named_thread("hog") do
        VernierRs.with_labels(route: "/export") { sleep(0.02) && first_work(0.5) }
      end
      waited = VernierRs.with_labels(route: "/orders") { timed { sleep 0.001 while hog.alive? } }
    end
    request = result.select(labels: { route: "/orders" })
    blame = request.gvl_blame
    guilty = blame.select { _1[:stack].to_s.include?("first_work") }

    assert_in_epsilon request.time_breakdown[:gvl_wait], blame.sum { _1[:seconds] }, 0.05
    assert_operator guilty.sum { _1[:seconds] }, :>, 0.8 * request.time_breakdown[:gvl_wait]
    assert_equal [[hog.object_id, { route: "/export" }]],
                 guilty.map { _1.values_at(:thread, :labels) }.uniq
    assert_time waited, request.time_breakdown.values.sum
    assert_match(%r{who held the GVL meanwhile\n.* Work#(spin|now) on route=/export},
                 succeeded(vernier_rs("view", "p.json", "--label", "route=/orders")).out)
  end

  def test_two_holders_share_the_blame_by_their_time
    clocks = nil
    result = VernierRs.profile do
      hog = named_thread("hog") do
        Thread.pass
        clocks = Array.new(30) { [timed { first_work(0.015) }, timed { second_work(0.005) }] }
      end
      Thread.pass while hog.alive?
    end
    blame = result.select(thread: Thread.current).gvl_blame

    %w[first_work second_work].zip(clocks.transpose.map(&:sum)) do |label, clock|
      assert_time clock, blame.select { _1[:stack].to_s.include?(label) }.sum { _1[:seconds] }
    end
  end

  def test_a_wrong_mode_or_thread_is_a_clear_error
    wrong_mode = assert_raises(VernierRs::Error) { VernierRs.trace_retained { nil }.gvl_blame }
    wrong_thread = assert_raises(ArgumentError) do
      VernierRs.profile { nil }.select(thread: "absent")
    end

    assert_match(/needs a profile in wall/, wrong_mode.message)
    assert_match(/\Athread must be/, wrong_thread.message)
  end
end
