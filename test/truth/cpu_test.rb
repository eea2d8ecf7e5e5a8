# frozen_string_literal: true

require "etc"
require "test_helper"

# CPU mode, against each thread's own clock.
class CpuTest < ProfilerTest
  def test_each_thread_has_its_own_cpu_time_on_a_loaded_machine
    works = { "ruby" => -> { first_work(0.6) }, "zlib" => -> { compress(10) },
              "gc" => -> { 10.times { GC.start } },
              "mixed" => -> { 150.times { spin(0.001) || sleep(0.002) } } }
    clocks = {}
    result = under_load do
      VernierRs.profile(mode: :cpu) do
        works.map { |name, work| named_thread(name) { clocks[name] = cpu_timed(&work) } }
             .each(&:join)
      end
    end

    clocks.each do |name, clock|
      profiled = seconds_in(result, threads: [thread_named(result, name)])
      assert_in_delta clock, profiled, (0.03 * clock) + 0.002, name
    end
    assert_equal [:cpu, 0, 0],
                 [result.meta[:mode], *[BLOCKED, STALLED].map { seconds_in(result, state: _1) }]
  end

  def test_sleep_weighs_nothing_and_zlib_and_gc_weigh_what_they_used
    clocks = nil
    result = VernierRs.profile(mode: :cpu) do
      clocks = [cpu_timed { compress }, cpu_timed { 5.times { GC.start } },
                cpu_timed { first_work(0.1) }]
      sleep 0.2
    end

    states = { "Work#compress" => nil, "GC.start" => IN_GC, "first_work" => RUNNING }
    states.zip(clocks) do |(label, state), clock|
      assert_time clock, seconds_in(result, label, state:)
    end
    assert_operator seconds_in(result, "Zlib", state: COMPUTING), :>, 0.7 * clocks.first
    assert_operator seconds_in(result, "Kernel#sleep"), :<=, 0.002
  end

  def test_it_may_run_inside_a_wall_profile_and_over_a_snapshot
    clock = inner = nil
    outer = VernierRs.profile(interval: 200) do
      first_work(0.05)
      inner = VernierRs.profile(mode: :cpu, interval: 1000) do |all|
        clock = cpu_timed { second_work(0.1) || (all.snapshot && second_work(0.1)) }
      end
    end

    assert_in_delta clock, seconds_in(inner, threads: [inner.main_thread]), (0.05 * clock) + 0.005
    assert_whole outer
  end

  def test_mn_threads_are_a_clear_error
    run = run_script("VernierRs.profile(mode: :cpu) {}", env: { "RUBY_MN_THREADS" => "1" })

    assert_match(/own CPU clock.*RUBY_MN_THREADS/, run.err)
  end

  private

  def under_load
    pids = Array.new(Etc.nprocessors) do
      spawn(RbConfig.ruby, "--disable-gems", "-e", "nil while Process.ppid > 1")
    end
    yield
  ensure
    pids.each { |pid| Process.kill(:KILL, pid) && Process.wait(pid) }
  end
end
