# frozen_string_literal: true

require "test_helper"

# Flushes and windows under autorun and `vernier-rs run`.
class UnchangedProgramsTest < ProfilerTest
  def test_a_kill_loses_only_the_last_period
    script = 'def early = sleep(0.05); early; sleep 0.02 until Dir["**/*-1.*"].any?; ' \
             "Process.kill(:KILL, $$)"
    env = { "VERNIER_FLUSH_INTERVAL" => "0.1", "VERNIER_OUTPUT" => "a.json" }
    run_ruby("-rvernier_rs/autorun", "-e", script, env:)

    assert_profile_of "Object#early", Dir[path("a-*-0.json")].first
    FileUtils.rm(Dir[path("*")])
    vernier_rs(*%w[run --flush-interval 0.1 -o b.json --], RbConfig.ruby, "-e", script)

    assert_equal %w[b.json], Dir.children(folder)
    assert_profile_of "Object#early", path("b.json")
  end

  def test_run_leaves_the_periods_that_a_pattern_names
    outcome = vernier_rs(*%w[run --flush-interval 60 -o p/%{index}.pprof --],
                         RbConfig.ruby, "-e", "sleep 0.02")

    assert_equal ["", %w[0.pprof]], [succeeded(outcome).err, Dir.children(path("p"))]
    assert_match(/--flush-interval must be/, vernier_rs(*%w[run --flush-interval soon -- true]).err)
  end

  def test_the_signal_writes_a_window_and_goes_on
    script = "def late = sleep(0.05); Process.kill(:USR1, $$); " \
             'sleep 0.02 until File.exist?("w.json"); late'
    env = { "VERNIER_WINDOW" => "30", "VERNIER_SIGNAL" => "USR1", "VERNIER_OUTPUT" => "w.json" }
    succeeded(run_ruby("-rvernier_rs/autorun", "-e", script, env:))

    assert_equal 2, Dir.children(folder).size
    assert_profile_of "Object#late", path("w.json")
  end

  def test_run_keeps_a_signalled_window_and_counts_no_time_twice
    script = 'def early = sleep(0.3); def late = sleep(0.1); early; Process.kill(:USR2, $$)
              sleep 0.02 until File.exist?("w.json"); late'
    succeeded(vernier_rs(*%w[run --window 300 --signal USR2 -o w.json --],
                         RbConfig.ruby, "-e", script))
    signalled, last = [*Dir[path("w-*.json")], path("w.json")].map { VernierRs::Result.load(_1) }

    assert_equal [2, 0], [Dir.children(folder).size, seconds_in(signalled, "late")]
    assert_operator seconds_in(last, "late"), :>, 0.09
    assert_in_delta seconds_in(signalled, "early"), seconds_in(last, "early"), 0.002
  end

  # The command is stopped until both windows are written, so it finds them at once.
  def test_run_keeps_a_window_that_is_signalled_just_before_the_exit
    script = 'def early = sleep(0.05); early; Process.kill(:USR2, $$)
              sleep 0.02 until Dir.glob("*.json.gz", base: ENV["VERNIER_RS_SPOOL"]).any?'
    command = ["sh", "-c", 'kill -STOP $PPID; "$@"; kill -CONT $PPID', "sh",
               RbConfig.ruby, "-e", script]
    succeeded(vernier_rs(*%w[run --window 300 --signal USR2 -o w.json --], *command))

    assert_equal 2, Dir.children(folder).size
    Dir[path("*")].each { assert_profile_of "Object#early", _1 }
  end

  def test_run_gives_each_processs_last_heap_and_not_the_sum_of_its_periods
    script = 'Kept = Class.new; pid = fork; $kept = Array.new(100) { Kept.new }
              sleep 0.02 until Dir["*.parts/#{$$}-3.*"].any?; Process.wait(pid) if pid'
    succeeded(vernier_rs(*%w[run --mode retained --flush-interval 0.1 -o h.json --],
                         RbConfig.ruby, "-e", script))

    assert_equal 200, VernierRs::Result.load(path("h.json")).by_class.dig("Kept", :objects)
  end

  def test_a_name_with_only_the_process_id_loses_no_period
    env = { "VERNIER_FLUSH_INTERVAL" => "0.05", "VERNIER_OUTPUT" => "p-%{pid}.json" }
    script = "sleep 0.02 until Dir['*'].any?; print $$"
    pid = succeeded(run_ruby("-rvernier_rs/autorun", "-e", script, env:)).out

    assert_empty ["p-#{pid}-0.json", "p-#{pid}-1.json"] - Dir.children(folder)
  end
end
