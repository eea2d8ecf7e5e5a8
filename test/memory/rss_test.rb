# frozen_string_literal: true

require "test_helper"

# Resident memory is measured in new processes. The runner and its forks hold memory that earlier
# tests freed, which malloc may reuse or give back at any time.
class RssTest < ProfilerTest
  only_if PROC
  def test_memory_rss_is_the_kernels_figure
    kernel, ours = figures(<<~'RUBY')
      $ballast = "x" * 80_000_000
      puts File.read("/proc/self/status")[/VmRSS:\s*(\d+)/, 1].to_i * 1024, VernierRs.memory_rss
    RUBY

    assert_in_delta kernel, ours, 4_000_000
  end

  def test_a_tracker_reads_by_itself_and_when_asked
    tracker = VernierRs::MemoryTracker.new
    2.times { tracker.record }

    assert_equal [2, 2], tracker.results.map(&:size)
    tracker.start
    Timeout.timeout(60) { sleep 0.01 until tracker.results.first.size > 6 }
    isolated { assert_equal [nil, [[], []]], [tracker.stop, tracker.results] }
    tracker.stop

    assert_equal tracker.results.first.sort, tracker.results.first
    assert_equal(tracker.results, sleep(0.03) && tracker.results)
  end

  def test_the_hook_draws_the_growth
    script = 'VernierRs.profile(hooks: :memory_usage, out: "p.json") ' \
             '{ $ballast = "x" * 80_000_000 }'
    succeeded(run_script(script))
    first, *changes = read_profile(path("p.json")).dig("counters", 0, "samples", "count")

    assert_operator first, :>, 5_000_000
    assert_in_delta 80_000_000, changes.sum, 10_000_000
    viewing("p.json") { |ask| assert_match(/memory/i, ask.call("profile", "info")) }
  end

  def test_a_later_period_starts_from_the_whole_size
    size, = figures(<<~RUBY)
      $ballast = "x" * 80_000_000
      VernierRs.profile(hooks: :memory_usage) do |collector|
        sleep(0.05) && collector.flush
        period = sleep(0.05) && collector.flush
        puts VernierRs.memory_rss
        period.write(out: "p.json")
      end
    RUBY

    counted = read_profile(path("p.json")).dig("counters", 0, "samples", "count").sum
    assert_in_delta size, counted, 10_000_000
  end
end
