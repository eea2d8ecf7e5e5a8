# frozen_string_literal: true

require "test_helper"

class SignalsTest < ProfilerTest
  def test_a_stray_signal_is_neither_fatal_nor_a_sample
    isolated do
      result = VernierRs.profile(interval: 10_000) do
        1000.times { Process.kill(:PROF, Process.pid) && spin(0.0002) }
      end

      assert_whole result
    end
  end

  def test_the_programs_trap_gets_its_own_signals_and_none_of_ours
    isolated do
      calls = []
      early = proc { calls << :early }
      trap(:PROF, early)
      result, took = profile_timed do
        send_and_spin
        assert_same early, trap(:PROF) { calls << :late }
        send_and_spin
      end
      send_and_spin

      assert_equal %i[early late late], calls
      assert_time took, seconds_in(result, "first_work")
    end
  end

  def test_restoring_the_default_action_in_mid_profile_is_harmless
    isolated do
      result = VernierRs.profile(interval: 10) do
        repeat_for(0.5) do
          Signal.trap(:PROF, "SYSTEM_DEFAULT") && spin(0.00005)
        end
      end

      assert_whole result
      assert_equal 0, Libc.handler
    end
  end

  def test_every_disposition_is_as_it_was_after_the_stop
    isolated do
      handlers = -> { %w[PROF URG SEGV BUS].map { |name| Libc.handler(Signal.list[name]) } }
      [-> {}, -> { trap(:PROF, "IGNORE") }, -> { Libc.take_sigprof }].each do |prepare|
        prepare.call
        before = handlers.call
        [10, 5000].cycle(100) { |interval| VernierRs.profile(interval:) { spin(0.0002) } }

        assert_equal before, handlers.call
      end
    end
  end

  def test_a_profiler_that_takes_the_signal_keeps_it_and_ours_goes_on_at_safe_points
    isolated do
      theirs = nil
      result, took = profile_timed { (theirs = Libc.take_sigprof) && first_work }

      assert_equal [theirs, :safepoint], [Libc.handler, result.meta[:sampling]]
      assert_time took, seconds_in(result, "first_work")
    end
  end

  only_if PROC
  def test_a_thread_that_blocks_the_signal_is_still_sampled_and_is_left_nothing_pending
    isolated do
      Libc.block_sigprof
      [500, 5000].each do |interval|
        result, took = profile_timed(interval:) { sleep(0.001) && first_work }

        assert_time took, seconds_in(result, "first_work")
        assert_match(/^SigPnd:\s*0+$/, File.read("/proc/thread-self/status"))
      end
    end
  end

  def test_c_code_without_the_gvl_is_never_interrupted
    isolated do
      VernierRs.profile(interval: 20) do
        sleepers = Array.new(3) { Thread.new { Array.new(1500) { Libc.usleep(100, gvl: false) } } }

        assert_equal [0], sleepers.flat_map(&:value).uniq
      end
    end
  end

  def test_safepoint_sampling_interrupts_nothing_and_keeps_the_time
    isolated do
      result, took = profile_timed(sampling: :safepoint) do
        assert_equal [0] * 5, Array.new(5) { Libc.usleep(60_000, gvl: true) }
        assert_equal 0, Libc.handler
      end

      assert_time took, seconds_in(result, "Libc.usleep")
      assert_whole result
    end
  end

  def test_a_safepoint_collector_silences_the_signals_of_another
    isolated do
      outer = VernierRs.profile do
        VernierRs.profile(sampling: :safepoint) do
          assert_equal 0, Libc.usleep(50_000, gvl: true)
        end
      end

      assert_equal :safepoint, outer.meta[:sampling]
    end
  end

  # libfaketime is such a library, and its clock_gettime allocates.
  only_if PRELOAD
  def test_the_handler_calls_nothing_that_a_preloaded_library_replaces
    library = c_library("replacing", <<~C)
      #define _GNU_SOURCE
      #include <dlfcn.h>
      #include <signal.h>
      #include <stdlib.h>
      /* Only our handler runs on the alternate stack here. */
      #define REPLACE(name) long our_##name() __asm__(#name); \\
        long our_##name(long a, long b, long c, long d, long e, long f, long g) { \\
          stack_t stack; sigaltstack(0, &stack); if (stack.ss_flags & SS_ONSTACK) _Exit(9); \\
          return ((long (*)())dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g); }
      REPLACE(clock_gettime) REPLACE(gettimeofday) REPLACE(time) REPLACE(gettid)
      REPLACE(syscall) REPLACE(getpid) REPLACE(getrusage)
    C
    succeeded(run_script(<<~RUBY, "-rzlib", env: { "LD_PRELOAD" => library }))
      [{}, { mode: :cpu }, { native: #{capable?(:native_frames)} }, { interval: 5000 }].each do |options|
        result = VernierRs.profile(**options) { first_work(0.1) || Zlib.crc32("x" * 200_000_000) }
        abort "no samples" unless result.meta[:collected_samples].positive?
      end
    RUBY
  end

  needs :cpu_timers
  def test_timers_are_harmless_to_c_code_that_resets_every_signal
    isolated do
      result, took = profile_timed(interval: 20_000) do
        first_work(0.05) || [Libc::PROF, Libc::URG].each { Libc.reset(_1) }
        first_work(0.6)
      end

      assert_equal :safepoint, result.meta[:sampling]
      assert_time took, seconds_in(result, "first_work")
    end
  end

  def test_a_trap_for_the_timers_signal_gets_none_of_theirs
    isolated do
      calls = 0
      trap(:URG) { calls += 1 }
      VernierRs.profile(interval: 5000) { Process.kill(:URG, Process.pid) && first_work(0.2) }

      assert_equal 1, calls
    end
  end

  only_if PRELOAD
  def test_samples_go_on_when_a_preloaded_library_moves_the_clock
    library = c_library("future", <<~C)
      #include <sys/syscall.h>
      #include <time.h>
      #include <unistd.h>
      int clock_gettime(clockid_t clock, struct timespec *time) {
        int status = syscall(SYS_clock_gettime, clock, time);
        time->tv_sec += 86400;
        return status;
      }
    C
    script = "p VernierRs.profile { first_work(0.5) }.meta[:collected_samples]"

    assert_operator succeeded(run_script(script, env: { "LD_PRELOAD" => library })).out.to_i, :>, 20
  end

  only_if File.exist?("/proc/self/timers")
  def test_no_timer_outlasts_its_thread_or_the_profile
    isolated do
      timers = -> { File.read("/proc/self/timers").scan(/^signal: #{Libc::URG}\b/o).size }
      VernierRs.profile(interval: 10_000) do
        50.times { Thread.new { spin(0.001) }.join }
        await { timers.call <= Thread.list.size }
      end

      assert_equal 0, timers.call
    end
  end

  def test_a_real_crash_still_reaches_rubys_handler
    script = "Process.setrlimit(:CORE, 0); VernierRs.profile { Fiddle::Pointer.new(8)[0] }"
    outcome = run_script(script, "-rfiddle")

    assert_includes outcome.err, "[BUG] Segmentation fault"
  end

  def test_trap_is_otherwise_unchanged
    outcome = succeeded(run_script(<<~RUBY, "-w"))
      describe = lambda do
        [Object.ancestors, method(:trap).arity, respond_to?(:trap),
         (trap(:NOPE) {} rescue $!.message)]
      end
      before = describe.call
      VernierRs.profile { p describe.call == before }
    RUBY

    assert_equal ["true\n", ""], [outcome.out, outcome.err]
  end

  private

  def send_and_spin = Process.kill(:PROF, Process.pid) && first_work(0.2)
end
