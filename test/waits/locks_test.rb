# frozen_string_literal: true

require "test_helper"
require "monitor"

class LocksTest < ProfilerTest
  def slow_io(seconds = 0.4) = sleep(seconds)

  def take(lock) = lock.synchronize { nil }

  # Yields while another thread waits for the lock, and returns how long that waited.
  def with_waiter(lock)
    waiter = nil
    lock.synchronize do
      waiter = parked_thread("waiter") { timed { take(lock) } }
      yield
    end
    waiter.value
  end

  def profile_waiter(lock = Mutex.new, **options, &)
    clock = nil
    result = VernierRs.profile(**options) { clock = with_waiter(lock, &) }
    [result, assert_waited(result, "#take", :lock, clock)]
  end

  [Mutex, Monitor].each do |type|
    needs :lock_holders
    define_method("test_a_#{type.name[/\w+\z/].downcase}s_wait_is_charged_to_its_holder") do
      _, waits = profile_waiter(type.new) { VernierRs.with_labels(job: "a") { slow_io } }

      assert_operator held_share(waits, "#slow_io"), :>, 0.95
      assert_equal [Thread.current.object_id, { job: "a" }],
                   waits.first[:holders].first.values_at(:thread, :labels)
    end
  end

  %i[signal safepoint].each do |sampling|
    needs :lock_holders
    define_method("test_a_holder_that_runs_and_waits_has_both_shares_with_#{sampling}s") do
      clocks = []
      _, waits = profile_waiter(sampling:) do
        clocked(clocks) { first_work(0.6) }
        clocked(clocks) { slow_io(0.2) }
      end

      assert_in_delta clocks[0] / clocks.sum, held_share(waits, "#first_work"), 0.05
      assert_in_delta clocks[1] / clocks.sum, held_share(waits, "#slow_io"), 0.05
    end
  end

  needs :lock_holders
  def test_a_bystander_that_holds_another_lock_is_never_blamed
    other = Mutex.new
    bystanders = Array.new(2) { parked_thread("bystander") { other.synchronize { sleep } } }
    _, waits = profile_waiter { slow_io }

    assert_equal [Thread.current.object_id],
                 waits.flat_map { _1[:holders] }.map { _1[:thread] }.uniq
  ensure
    bystanders.each(&:kill).each(&:join)
  end

  needs :lock_holders
  def test_a_lock_that_changes_hands_has_each_holder_in_turn
    lock = Mutex.new
    clocks = []
    result = VernierRs.profile do
      lock.lock
      threads = [parked_thread("second") { lock.synchronize { clocked(clocks) { slow_io(0.2) } } },
                 parked_thread("last") { take(lock) }]
      clocked(clocks) { sleep(0.4) }
      lock.unlock
      threads.each(&:join)
    end
    waits = waits_under(result, "#take")

    assert_in_delta clocks[1], held_share(waits, "#slow_io") * seconds_of(waits), 0.05 * clocks.sum
  end

  needs :lock_holders
  def test_a_wait_that_is_given_up_still_has_its_holder
    lock = Mutex.new
    holder = parked_thread("holder") { lock.synchronize { slow_io(100) } }
    result = VernierRs.profile do
      assert_raises(Timeout::Error) { Timeout.timeout(0.2) { take(lock) } }
    end

    assert_operator held_share(waits_under(result, "#take"), "#slow_io"), :>, 0.95
  ensure
    holder.kill.join
  end

  needs :lock_holders
  def test_a_wait_for_another_threads_require_is_on_a_lock
    File.write(path("slow.rb"), "sleep 0.4")
    loader = parked_thread("loader") { require path("slow.rb") }
    sleep(0.01) until loader.backtrace.to_a.first.to_s.include?("sleep") || !loader.alive?
    wait = VernierRs.profile { require path("slow.rb") }.select(thread: Thread.current).waits.first

    assert_equal [:lock, loader.object_id], [wait[:kind], wait[:holders].first[:thread]]
  end

  # Ruby leaves the mutex linked to the other one, whose memory is then used again.
  def test_a_mutex_whose_last_thread_ended_with_two_does_not_crash_its_next_holder
    %i[signal safepoint].each do |sampling|
      succeeded(run_script(<<~RUBY, "-W0"))
        lock = Mutex.new
        Thread.new { Mutex.new.lock && lock.lock && nil }.join
        3.times { GC.start }
        junk = Array.new(20_000) { IO::Buffer.new(_1.even? ? 32 : 40).clear(0x41) }
        VernierRs.profile(sampling: :#{sampling}) do
          Thread.new { 3.times { lock.synchronize { spin(0.02) || sleep(0.01) } } && exit!(0) }.join
        end
      RUBY
    end
  end

  def test_a_holder_that_was_not_recorded_is_unknown
    lock = Mutex.new
    holder = parked_thread("holder") { lock.synchronize { slow_io } }
    result = VernierRs.profile(threads: :current) { take(lock) }
    holder.join

    assert_equal [:lock, []], result.waits.first.values_at(:kind, :holders)
    assert_match(/100.0% +holder unknown/, view(result))
  end

  needs :lock_holders
  def test_a_slower_profile_beside_a_faster_one_has_the_same_holder
    VernierRs.profile(interval: 300) do
      _, waits = profile_waiter(interval: 5000) { slow_io }
      assert_operator held_share(waits, "#slow_io"), :>, 0.95
    end
  end

  needs :lock_holders
  def test_holders_survive_a_file_a_selection_and_a_merge_of_flushes
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    parts = []
    clock = with_waiter(Mutex.new) { 3.times { slow_io(0.15) && (parts << collector.flush) } }
    files = [*parts, collector.stop].map { VernierRs::Result.load(StringIO.new(_1.to_firefox)) }
    whole = VernierRs::Result.merge(files)
    assert_waited(whole, "#take", :lock, clock)
    waits = waits_under(whole.select(thread: "waiter"), "#take")

    assert_operator held_share(waits, "#slow_io") * seconds_of(waits), :>, 0.95 * 0.45
  end

  def test_a_saved_files_spans_are_read_by_every_release
    result = VernierRs::Result.load("#{ROOT}/test/fixtures/v1-waits.json")

    assert_equal 1, held_share(waits_under(result, "#take"), "#hold").round(1)
    assert_equal [:sleep, { job: "a" }], waits_under(result, "#nap").first.values_at(:kind, :labels)
  end

  needs :lock_holders
  def test_pprof_has_the_kind_and_the_holder_as_labels
    result, = profile_waiter { slow_io }
    File.binwrite(path("lock.pb.gz"), result.to_pprof)
    tags = succeeded(run_command(*%w[go tool pprof -tags -tagfocus wait_kind=lock lock.pb.gz])).out

    assert_match(/wait_holder:.*\n.*: LocksTest#slow_io, waiting in a sleep/, tags)
  end
end
