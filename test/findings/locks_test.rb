# frozen_string_literal: true

require "test_helper"

# A lock's remedy depends on its kind, and on what its holder does.
class LockFindingsTest < ProfilerTest
  def advice(result, message = //) = assert_finds(:lock_contention, result, message)[:advice]

  def rebuild(lock) = lock.synchronize { sleep(0.03) && spin(0.3) }

  def read(lock) = lock.synchronize { nil }

  needs :fiber_waits
  def test_a_semaphore
    with_async("async/semaphore") do
      sick, cured = [1, 10].map do |limit|
        VernierRs.profile do
          Async do
            semaphore = Async::Semaphore.new(limit)
            10.times { semaphore.async { sleep 0.03 } }
          end
        end
      end

      assert_equal "Raise the semaphore's limit.", advice(sick, /for a semaphore/)
      refute_finds :lock_contention, cured
    end
  end

  needs :lock_holders
  def test_a_monitor_whose_holder_waits
    lock = Monitor.new
    result = VernierRs.profile { in_threads(4) { lock.synchronize { sleep 0.05 } } }

    assert_equal "Move that wait out of the lock.", advice(result)
  end

  needs :lock_holders
  def test_threads_that_all_compute_under_the_lock
    lock = Mutex.new

    assert_match(/over processes/, advice(VernierRs.profile { in_threads(3) { rebuild(lock) } }))
  end

  needs :lock_holders
  def test_readers_behind_a_thread_that_computes
    lock = Mutex.new
    result = VernierRs.profile do
      writer = Thread.new { rebuild(lock) }
      Thread.pass until lock.locked? || !writer.alive?
      in_threads(3) { read(lock) }
    end

    assert_match(/\ADo that work outside the lock/, advice(result))
  end

  needs :lock_holders
  def test_a_librarys_own_lock
    with_rails("logger") do
      IO.popen([RbConfig.ruby, "-e", "sleep 0.02 while $stdin.read(100_000)"], "w") do |pipe|
        logger = Logger.new(pipe)
        result = VernierRs.profile { in_threads(4) { logger.info("x" * 400_000) } }

        assert_match(/\AThe lock is inside logger/, advice(result))
      end
    end
  end

  def test_a_lock_whose_holder_is_unknown
    lock = Mutex.new
    holder = parked_thread("holder") { lock.synchronize { sleep 0.3 } }
    result = VernierRs.profile(threads: :current) { read(lock) }
    holder.join

    assert_match(/for less time.*deadlock/, advice(result, /in LockFindingsTest#read/))
  end

  def test_a_holder_that_waits_for_the_gvl_is_not_to_blame
    lock = Mutex.new
    result = VernierRs.profile do
      hog = Thread.new { compute(0.6) }
      in_threads(3) { lock.synchronize { sleep 0.001 } while hog.alive? }
    end

    assert_operator seconds_of(result.waits.select { _1[:kind] == :lock }), :>, 0.2
    refute_finds :lock_contention, result
  end

  def test_a_fresh_process_that_loads_code_has_no_contention
    File.write(path("slow.rb"), "sleep 0.15\n")
    File.write(path("lazy.rb"), "sleep 0.15\n")
    lock = Mutex.new
    result = VernierRs.profile do
      in_threads(4) { require path("slow.rb") }
      in_threads(4) { lock.synchronize { require path("lazy.rb") } }
    end

    assert_operator seconds_of(result.waits.select { _1[:kind] == :lock }), :>, 0.4
    refute_finds :lock_contention, result
  end
end
