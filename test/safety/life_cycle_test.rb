# frozen_string_literal: true

require "test_helper"
require "weakref"

class LifeCycleTest < ProfilerTest
  Poke = Class.new(Exception) # rubocop:disable Lint/InheritException

  def test_a_profile_that_is_never_stopped_is_written_at_exit
    3.times do
      outcome = run_script(<<~RUBY)
        VernierRs.start_profile(out: "p.json", interval: 20)
        VernierRs::Collector.new(:wall, interval: 10).then { $forgotten = _1 }.start
        2.times { Thread.new { loop { sleep 0.001 } } }
        first_work(0.1)
        exit 4
      RUBY

      assert_equal [4, ""], [outcome.status.exitstatus, outcome.err]
      assert_profile_of "first_work", path("p.json")
    end
  end

  def test_an_at_exit_block_older_than_the_gem_can_still_stop_the_profile
    script = "at_exit { p VernierRs.stop_profile.class }; require 'vernier_rs'; " \
             "VernierRs.start_profile(out: 'p.json')"

    assert_equal "VernierRs::Result\n", succeeded(run_ruby("-e", script)).out
  end

  def test_the_sampler_thread_is_there_only_while_a_profile_runs
    VernierRs.profile { await { native_thread_names.include?("vernier_rs") } }

    assert_sampler_gone
  end

  def test_a_collector_knows_its_state
    collector = VernierRs::Collector.new(:wall)
    states = %i[itself start pause resume stop restart].map do |step|
      collector.public_send(step)
      collector.state
    end

    assert_equal %i[new running paused running stopped running], states
    isolated { assert_equal :inherited, collector.state }
  ensure
    collector.stop
  end

  def test_a_copy_of_a_collector_shares_its_recording
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    first_work(0.05)

    assert_operator seconds_in(collector.dup.stop, "first_work"), :>, 0
    assert_equal :stopped, collector.state
  end

  def test_a_child_restarts_an_inherited_collector_and_leaves_the_file_to_its_parent
    collector = VernierRs::Collector.new(:wall, out: path("p.json")).tap(&:start)
    first_work(0.05)
    isolated do
      collector.restart
      second_work(0.05)
      result = collector.stop

      assert_equal 0, seconds_in(result, "first_work")
      assert_operator seconds_in(result, "second_work"), :>, 0
    end

    assert_empty Dir.children(folder)
  ensure
    collector.stop
  end

  def test_a_running_collector_that_is_collected_stops_sampling
    isolated do
      Thread.new { VernierRs::Collector.new(:wall).start }.join
      3.times { Thread.new { nil }.join && GC.start }

      assert_sampler_gone
      result, took = profile_timed { first_work }
      assert_time took, seconds_in(result, "first_work")
    end
  end

  def test_an_interrupt_at_any_point_leaves_nothing_running
    isolated do
      GC.disable # or it would stop what was left behind
      (1..).each do |step|
        seen = 0
        trace = TracePoint.new(:c_return, :return, :b_return) do
          Thread.current.raise(Poke) if (seen += 1) == step
        end
        begin
          trace.enable(target_thread: Thread.current) do
            VernierRs.profile(interval: 50_000) { nil }
          end
        rescue Poke
          assert_sampler_gone
        end
        break if seen < step
      end
    end
  end

  def test_an_interrupt_in_the_first_use_of_each_class_is_not_fatal
    succeeded(run_script(<<~RUBY))
      Poke = Class.new(Exception)
      (1..).each do |step|
        seen = 0
        trace = TracePoint.new(:c_return) { Thread.current.raise(Poke) if (seen += 1) == step }
        begin
          trace.enable { VernierRs.profile(hooks: :memory_usage) { VernierRs::HeapTracker.new } }
        rescue Poke
          nil
        end
        break if seen < step
      end
    RUBY
  end

  def test_threads_killed_while_they_profile_leave_nothing_running
    isolated do
      GC.disable
      100.times do |round|
        began = Queue.new
        thread = Thread.new do
          loop { VernierRs.profile(out: path("p.json")) { began.close && Thread.pass } }
        end
        # On a busy machine, no sleep is sure to let a profile begin.
        round == 50 ? began.pop : sleep(round * 0.00002)
        thread.kill.join
      end

      assert_sampler_gone
      assert_equal ["p.json"], Dir.children(folder)
    end
  end

  def test_a_trap_can_start_and_stop
    isolated do
      steps = Queue.new
      trap(:USR1) { steps << VernierRs.start_profile(out: path("p.json.gz")) }
      trap(:USR2) { steps << VernierRs.stop_profile }
      Process.kill(:USR1, Process.pid) && steps.pop
      took = timed { first_work }
      Process.kill(:USR2, Process.pid)

      assert_time took, seconds_in(steps.pop, "first_work")
    end
  end

  def test_any_thread_may_stop_what_a_dead_one_started_but_only_once
    isolated do
      collector = VernierRs::Collector.new(:wall)
      Thread.new { collector.start }.join
      took = timed { first_work }
      stoppers = Array.new(4) do
        Thread.new { collector.stop }.tap { _1.report_on_exception = false }
      end
      results = stoppers.filter_map do |thread|
        thread.value
      rescue StandardError
        nil
      end

      assert_equal 1, results.size
      assert_time took, seconds_in(results.first, "first_work")
    end
  end

  def test_many_threads_each_take_whole_profiles
    isolated do
      takers = Array.new(8) do
        Thread.new { Array.new(15) { VernierRs.profile { spin(0.001) || sleep(0.003) } } }
      end

      takers.each do |taker|
        taker.value.each { |result| assert_whole result, result.threads.fetch(taker.object_id) }
      end
    end
  end

  # In a new process, since a leak could hide in memory that earlier tests freed.
  only_if PROC
  def test_thousands_of_cycles_leak_nothing
    before, after = figures(<<~RUBY).each_slice(3).to_a
      require #{"#{ROOT}/test/support/isolation".dump}
      include Isolation
      [5, 30].each do |hundreds|
        hundreds.times { 100.times { VernierRs.profile(interval: 50) { Thread.pass } } && GC.start }
        puts lasting_samplers, Dir.children("/proc/self/fd").size, VernierRs.memory_rss
      end
    RUBY

    assert_equal [0, before[1]], after.first(2)
    assert_operator after.last - before.last, :<, 3_000_000
  end

  def test_ended_threads_are_all_named_but_not_kept_alive
    isolated do
      threads = nil
      result = VernierRs.profile do
        threads = Array.new(1000) do |index|
          WeakRef.new(Thread.new { Thread.current.name = "short #{index}" }.join)
        end
        GC.start

        assert_operator threads.count(&:weakref_alive?), :<, 100
      end
      assert_equal 1000, result.threads.values.map { _1[:name] }.grep(/\Ashort/).uniq.size
    end
  end
end
