# frozen_string_literal: true

require "test_helper"
require "etc"

# Each rule about waits: a sick program, the same with the remedy, and a healthy look-alike.
class WaitingFindingsTest < ProfilerTest
  def fetch(seconds = 0.02) = IO.pipe { |reader, _| reader.wait_readable(seconds) }

  def fetch_locked(lock) = lock.synchronize { sleep 0.02 }

  def fetch_pooled(pool) = pool.with { sleep 0.02 }

  def lock_both(first, second) = first.synchronize { sleep(0.05) && second.synchronize { nil } }

  def waited(result, kind) = seconds_of(result.waits.select { _1[:kind] == kind })

  def mean_length(result) = result.requests.sum { _1[:seconds] } / result.requests.size

  def serve(threads, requests, &)
    jobs = Queue.new(1..requests).close
    VernierRs.profile { in_threads(threads) { VernierRs.request("page", &) while jobs.pop } }
  end

  def test_too_many_threads
    sick = serve(32, 64) { compute(0.01).then { fetch(0.0005) } }
    found = assert_finds(:gvl_contention, sick, /\AToo many threads: requests wait/)

    assert_match(/twice as many processes, each with a core of its own and \d+ thr/, found[:advice])
    assert_nil found[:file]
    assert_in_delta sick.requests.sum { _1[:breakdown][:gvl_wait] }, found[:seconds], 1e-6
    refute_finds :gvl_contention, serve(3, 15) { compute(0.02).then { fetch(0.0005) } }
    refute_finds :gvl_contention, serve(8, 40) { compute(0.001).then { fetch(0.1) } }
  end

  def test_a_thread_that_hogs_the_gvl
    beside = lambda do |&hog|
      VernierRs.profile do
        worker = Thread.new(&hog)
        VernierRs.request("page") { 5.times { fetch(0.001) } } while worker.alive?
      end
    end
    sick = beside.call { compute(0.6) }
    cured = IO.popen([RbConfig.ruby, "-e", "gets; 10_000_000.times { rand }"], "r+") do |process|
      beside.call { process.puts || process.read }
    end

    assert_finds :gvl_contention, sick, /\AGVL hog: others waited .* behind .*#compute/
    assert_operator mean_length(cured), :<, mean_length(sick) / 2
    refute_finds :gvl_contention, cured
    refute_finds(:gvl_contention, beside.call { compute(0.03).then { sleep 1.5 } })
    timer = Thread.new { loop { sleep 0.01 } }
    refute_finds(:gvl_contention, VernierRs.profile { compute(0.4) })
  ensure
    timer&.kill&.join
  end

  needs :lock_holders
  def test_lock_contention
    lock = Mutex.new
    sick = VernierRs.profile { in_threads(4) { 5.times { fetch_locked(lock) } } }
    cured = VernierRs.profile do
      in_threads(4) do
        5.times do
          sleep(0.02) && lock.synchronize do
            1
          end
        end
      end
    end
    found = assert_finds(:lock_contention, sick, /held it and waited in a sleep/, at: :fetch_locked)

    assert_in_delta waited(sick, :lock), found[:seconds], 0.1 * found[:seconds]
    assert_operator waited(cured, :lock), :<, waited(sick, :lock) / 5
    refute_finds :lock_contention, cured
    refute_finds(:lock_contention, VernierRs.profile { in_threads(4) { fetch_locked(Mutex.new) } })
  end

  needs :lock_holders
  def test_a_lock_that_is_held_from_many_lines
    lock = Mutex.new
    line = "lock.synchronize { sleep 0.005 } && sleep(0.001)\n"
    source = "def self.hold(lock)\n#{line * 40}end"
    holder = Module.new.tap { _1.module_eval(source, "lines.rb", 1) }
    sick = VernierRs.profile { in_threads(3) { holder.hold(lock) } }
    found = assert_finds(:lock_contention, sick, /hold or one of \d+ other lines held it/)

    assert_in_delta waited(sick, :lock), found[:seconds], 0.1 * found[:seconds]
  end

  def test_an_exhausted_pool
    with_rails("connection_pool") do
      sick, cured = [2, 6].map do |size|
        pool = ConnectionPool.new(size:, timeout: 60) { Object.new }
        VernierRs.profile { in_threads(6) { 5.times { fetch_pooled(pool) } } }
      end
      holder = capable?(:lock_holders) ? [/waits for a pool of 2/, { at: :fetch_pooled }] : [//, {}]
      found = assert_finds(:pool_exhausted, sick, holder.first, **holder.last)

      assert_match(/Raise the pool's size/, found[:advice])
      assert_operator waited(cured, :pool), :<, waited(sick, :pool) / 5
      refute_finds :pool_exhausted, cured
    end
  end

  needs :lock_holders
  def test_a_deadlock_is_not_also_contention
    sick, cured = [:reverse.to_proc, :itself.to_proc].map do |order|
      locks = [Mutex.new, Mutex.new]
      threads = [locks, order.call(locks)].map { |pair| parked_thread("") { lock_both(*pair) } }
      [VernierRs.profile { threads.each { _1.join(0.3) } }, threads.count(&:alive?)]
    ensure
      threads.each(&:kill).each(&:join)
    end

    assert_finds :deadlock, sick.first, /have waited for each other's locks/, at: :lock_both
    assert_equal [2, 0], [sick.last, cured.last]
    refute_finds :lock_contention, sick.first
    refute_finds :deadlock, cured.first
  end

  def test_a_busy_machine_is_a_banner_and_no_finding
    rivals = Array.new(3 * Etc.nprocessors) { spawn("while :; do :; done") }
    result = VernierRs.profile { count_for(0.3) }
    rivals.each { Process.kill(:KILL, _1) && Process.wait(_1) }.clear
    starved = result.findings.find { _1[:rule] == :cpu_starved }
    return assert_match(/over its quota/, starved[:message]) if starved

    assert_match(/\AThe machine was busy: the program had no CPU/, view_json(result)["banner"])
    assert_match(/\AThe machine was busy/, view(result))
    assert_match(/\A# Vernier Profile\n\n> The machine was busy/, result.to_markdown)
    assert_match(%r{</h1>\n<p id="banner">The machine was busy}, result.to_html)
  ensure
    rivals.each { Process.kill(:KILL, _1) && Process.wait(_1) }
  end

  # Its time is in no C function, which could pass for one that blocks.
  def count_for(cpu_seconds)
    deadline = cpu_now + cpu_seconds
    count = 0
    count += 1 until count % 100_000 < 1 && cpu_now > deadline
  end

  def test_c_code_that_blocks_with_the_gvl
    sick, cured = [true, false].map do |gvl|
      VernierRs.profile(interval: 2000) { repeat_for(0.5) { Libc.usleep(50_000, gvl:) } }
    end

    assert_finds :cpu_starved, sick, /\ANo CPU for .* blocked without letting go/
    refute_finds :cpu_starved, cured
  end

  needs :sleep_stacks
  def test_two_c_functions_that_block_are_no_busy_machine
    other = Class.new(Fiddle::Function) { define_method(:nap, superclass.instance_method(:call)) }
    usleep = other.new(Fiddle::Handle::DEFAULT["usleep"], [:int], :int, need_gvl: true)
    result = VernierRs.profile { Libc.usleep(200_000, gvl: true) && usleep.nap(200_000) }

    assert_equal 2, view(result)[/hottest methods\n.*\n.*\n/].scan(/ [45]\d\.\d% .*#/).size
    assert_finds :cpu_starved, result, /blocked without letting go/
  end

  needs :fiber_waits
  def test_a_blocked_event_loop
    with_async do
      beside = lambda do |&work|
        longest = 0
        result = VernierRs.profile do
          Async do |task|
            task.async { 40.times { longest = [longest, timed { sleep 0.01 }].max } }
            work.call(task)
          end
        end
        [result, longest]
      end
      sick, stall = beside.call { compute(0.4) }
      cured, shorter = beside.call { |task| 200.times { compute(0.002).then { task.yield } } }

      assert_finds :blocked_event_loop, sick, /ran for .* without yielding/, at: :compute
      assert_operator shorter, :<, stall
      refute_finds :blocked_event_loop, cured
      refute_finds(:blocked_event_loop, VernierRs.profile { Async { compute(0.2) } })
    end
  end

  def test_fibers_that_all_compute_in_short_turns_dont_block_the_loop
    with_async do
      turns = proc { 10.times { spin(0.015).then { sleep 0.001 } } }
      result = VernierRs.profile { Async { |task| 3.times { task.async(&turns) } } }

      refute_finds :blocked_event_loop, result
    end
  end
end
