# frozen_string_literal: true

require "test_helper"
require "etc"

class CpuWaitTest < ProfilerTest
  def starved
    rivals = Array.new(3 * Etc.nprocessors) { spawn("while :; do :; done") }
    yield
  ensure
    rivals.each { Process.kill(:KILL, _1) && Process.wait(_1) }
  end

  def block_with_gvl(seconds) = repeat_for(seconds) { Libc.usleep(1000, gvl: true) }

  def test_on_a_starved_machine_running_time_is_the_cpu_clocks_in_the_api_and_the_reports
    used = nil
    result = starved { VernierRs.profile(threads: :current) { used = cpu_timed { spin(1.5) } } }
    parts = VernierRs::Result.load(StringIO.new(result.to_firefox)).time_breakdown
    report = view_json(result).dig("summary", "time")

    assert_in_delta used, parts[:running] + parts[:gc], 0.05 * used
    assert_in_delta result.elapsed_seconds, parts.values.sum, 0.001
    assert_in_delta parts[:cpu_wait], report["cpu_wait"], 0.05 * parts[:cpu_wait]
    assert_match(/^CPU +\d+% of the methods' time had no CPU/, view(result))
  end

  def test_it_goes_to_the_labels_that_lacked_the_cpu
    result = VernierRs.profile(threads: :current) do
      VernierRs.with_labels(job: "blocks") { block_with_gvl(0.4) }
      VernierRs.with_labels(job: "sleeps") { sleep(0.2) }
    end
    blocks, sleeps = %w[blocks sleeps].map { result.select(labels: { job: _1 }).time_breakdown }

    assert_operator blocks[:cpu_wait], :>, 0.25
    assert_operator sleeps[:cpu_wait], :<, 0.05
  end

  def test_flushes_share_it_out_once
    collector = VernierRs::Collector.new(:wall, threads: :current).tap(&:start)
    parts = Array.new(3) { block_with_gvl(0.1) || collector.flush } << collector.stop

    parts.first(3).each { assert_operator _1.time_breakdown[:cpu_wait], :>, 0.06 }
    assert_operator parts.last.time_breakdown[:cpu_wait], :<=, parts.last.elapsed_seconds
  end

  def test_time_in_which_nobody_held_the_gvl_is_a_hand_over
    result = starved do
      VernierRs.profile(interval: 10_000) do
        step = -> { 2000.times(&:itself) && File.file?("/") }
        Array.new(8) { Thread.new { repeat_for(1.5, &step) } }.each(&:join)
      end
    end
    names = view_json(result, "--state", "gvl", "--top", "100")["gvl_blame"].map { _1["name"] }

    assert_equal ["(a hand-over: nobody held it)"], names.grep(/hand-over|in the profile/)
  end
end
