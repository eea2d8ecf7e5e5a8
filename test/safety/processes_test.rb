# frozen_string_literal: true

require "test_helper"

class ProcessesTest < ProfilerTest
  def test_a_child_inherits_an_inert_collector_and_the_parent_carries_on
    isolated do
      collector = VernierRs::Collector.new(:wall, out: path("parent.json"), interval: 100)
      collector.start
      status = status_of do
        exit(first_work(0.05) || (collector.stop.total_samples.zero? && Libc.handler.zero?))
      end

      assert_predicate status, :success?
      assert_empty Dir.children(folder)
      took = timed { second_work }
      assert_time took, seconds_in(collector.stop, "second_work")
    end
  end

  def test_children_forked_amid_busy_threads_can_take_their_own_profiles
    isolated do
      3.times { Thread.new { loop { sleep(0.00001) && Thread.new { nil }.join } } }
      VernierRs.start_profile(interval: 50)
      40.times do
        isolated do
          VernierRs.start_profile
          named_thread("in child") { sleep 0.002 }.join
          GC.start(full_mark: false)

          assert_equal [Process.pid, 2],
                       VernierRs.stop_profile.then { [_1.main_thread[:tid], _1.threads.size] }
        end
      end
    end
  end

  def test_a_child_forked_while_another_thread_is_in_exec_still_gets_signals
    isolated do
      VernierRs.profile { nil }
      parked_thread("stuck") { exec(Class.new { def to_str = sleep }.new) }

      isolated { VernierRs.profile { refute_equal 0, Libc.handler } }
    end
  end

  def test_a_child_that_leaves_through_the_block_keeps_its_status_and_writes_nothing
    succeeded(run_script(<<~RUBY))
      VernierRs.profile(out: "p.json") do
        child = fork or exit 7
        abort "status or file" unless Process.wait2(child).last.exitstatus == 7 && Dir.empty?(".")
      end
    RUBY
  end

  def test_a_daemon_can_profile_itself
    succeeded(run_script(<<~RUBY))
      VernierRs.start_profile(out: "parent.json")
      Process.daemon(true, true)
      VernierRs.start_profile(out: "daemon.json")
      first_work(0.1)
      VernierRs.stop_profile
    RUBY

    assert_equal %w[daemon.json parent.json], Dir.children(folder).sort
    assert_profile_of "first_work", path("daemon.json")
  end

  def test_no_tick_follows_an_exec_from_ruby_or_from_c
    ways = [-> { exec("/bin/sleep", "0.002") }, -> { Libc.execv("/bin/sleep", "0.002") }]
    ways.first(capable?(:marked_ticks) ? 2 : 1).each do |replace|
      25.times do
        status = status_of do
          VernierRs.start_profile(interval: 10) && (spin(0.002) || replace.call)
        end

        assert_predicate status, :success?
      end
    end
  end

  def test_sampling_goes_on_after_an_exec_that_fails
    isolated do
      result, took = profile_timed do
        assert_raises(Errno::ENOENT) do
          exec("/no/such/program", chdir: "/")
        end && first_work
      end

      assert_time took, seconds_in(result, "first_work")
      assert_equal :signal, result.meta[:sampling]
    end
  end

  only_if PROC
  def test_a_spawned_program_inherits_nothing_of_the_profiler
    isolated do
      inherited = -> { `grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd` }
      before = inherited.call

      VernierRs.profile(interval: 50) do
        20.times { assert_equal [before, true], [inherited.call, system("true")] }
      end
    end
  end
end
