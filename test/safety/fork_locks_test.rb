# frozen_string_literal: true

require "test_helper"

class ForkLocksTest < ProfilerTest
  all_only_if PRELOAD

  # Has every thread but the main one hold each lock for a while, so that a fork finds some held.
  SLOW_UNLOCK = <<~C
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <pthread.h>
    #include <unistd.h>
    int pthread_mutex_unlock(pthread_mutex_t *mutex) {
      if (gettid() != getpid()) usleep(DELAY);
      return ((int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_unlock"))(mutex);
    }
  C

  # Without a profile, Ruby 3.4 hangs in such a child: https://github.com/ruby/ruby/pull/12981
  # The locks are found as the scheduler is for bursts.
  needs :bursts
  def test_a_child_never_hangs_on_the_interrupt_lock_of_a_thread_that_is_gone
    outcome = run_script(<<~RUBY, env: slow_unlocks(100))
      VernierRs.start_profile(interval: 10_000)
      8.times { Thread.new { IO.pipe { |reader, _| loop { reader.wait_readable(rand * 0.02) } } } }
      children = Array.new(100) { sleep(0.001) && Process.detach(fork { exit!(0) }) }
      deadline = now + 30
      hung = children.reject { _1.join([deadline - now, 0].max) }
      hung.each { Process.kill(:KILL, _1.pid) }
      puts hung.size
      $stdout.flush
      exit!(0)
    RUBY

    assert_equal "0\n", succeeded(outcome).out
  end

  # Once a Ractor has run, YJIT takes a lock of the scheduler's to compile a method.
  needs :heap_snapshot
  def test_a_heap_snapshots_child_never_waits_for_a_lock_of_a_thread_that_is_gone
    succeeded(run_script(<<~RUBY, "-W0", "--yjit", env: slow_unlocks(5000)))
      ractor_value(Ractor.new { 1 })
      sleep 0.01 while Ractor.count > 1
      Thread.new { loop { nil } } # Ruby's timer thread takes the lock while a thread waits its turn.
      6.times { spin(0.03) || VernierRs.heap_snapshot }
    RUBY
  end

  private

  def slow_unlocks(microseconds)
    { "LD_PRELOAD" => c_library("slow_unlock", "#define DELAY #{microseconds}\n#{SLOW_UNLOCK}") }
  end
end
