# frozen_string_literal: true

require "test_helper"

# Which waits are idle in a process that serves requests, under a server of no known name.
class ServingTest < ProfilerTest
  def next_job = poll_the_broker

  def poll_the_broker = sleep(0.03)

  def do_the_job = sleep(0.01)

  def refresh_the_cache(lock) = lock.synchronize { sleep 0.1 }

  def call_upstream = sleep(0.1)

  def serve(count) = count.times { next_job && VernierRs.request("job") { do_the_job } }

  # The methods of this class in which there was a wait that wasn't idle.
  def waiters(result)
    frames = result.waits.map { |wait| wait[:stack].frames.find { _1.filename == __FILE__ } }
    frames.compact.map { _1.label[/\w+\z/] }.uniq.sort
  end

  def test_a_wait_between_requests_is_idle_whatever_its_labels
    result = VernierRs.profile { VernierRs.with_labels(region: "north") { serve(4) } }

    assert_equal %w[do_the_job], waiters(result)
    assert_operator view_json(result).dig("summary", "time", "idle"), :>=, 0.11
  end

  def test_a_period_with_no_request_is_idle_too_and_so_is_a_stretch
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    busy = serve(2) && collector.flush
    next_job && collector.stop.write(out: path("quiet.json"))
    busy.write(out: path("busy.json"))

    assert_empty waiters(VernierRs::Result.load(path("quiet.json")))
    assert_equal 0, JSON.parse(vernier_rs(*%w[view busy.json --json --to +20ms]).out)
                        .dig("summary", "time", "blocked")
    assert_equal %w[poll_the_broker], waiters(VernierRs.profile { next_job })
  end

  needs :lock_holders
  def test_the_owner_of_a_lock_that_a_request_waits_for_is_not_idle
    lock = Mutex.new
    result = VernierRs.profile do
      owner = Thread.new { refresh_the_cache(lock) && next_job }
      Thread.pass until lock.locked?
      VernierRs.request("job") { lock.synchronize { nil } }
      owner.join
    end

    assert_includes waiters(result), "refresh_the_cache"
    refute_includes waiters(result), "poll_the_broker"
  end

  def test_a_pools_thread_that_a_request_waits_for_is_not_idle
    tasks, answers = Array.new(2) { Queue.new }
    helper = Thread.new { answers << call_upstream while tasks.pop }
    ask = -> { VernierRs.request("job") { (tasks << 1) && answers.pop } }
    result = VernierRs.profile { 4.times { ask.call && serve(1) } }
    tasks.close && helper.join

    assert_includes waiters(result), "call_upstream"
    refute_includes waiters(result), "poll_the_broker"
    assert_in_delta seconds_of(result.waits), view_json(result).dig("summary", "time", "blocked"),
                    1e-6
  end

  def test_only_the_first_period_has_a_boot
    File.write(path("server.rb"), "2.times(&Thread.current[:period])")
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    periods = []
    Thread.current[:period] = proc { serve(1) && (periods << collector.flush) }
    require path("server.rb")
    collector.stop

    assert_equal([%w[do_the_job poll_the_broker], %w[do_the_job]], periods.map { waiters(_1) })
  ensure
    Thread.current[:period] = nil
  end

  def test_idle_covers_a_wait_that_nothing_else_explains_but_not_the_requests_inside_it
    assert_empty waiters(VernierRs.profile { VernierRs.idle { next_job } })
    assert_equal %w[do_the_job], waiters(VernierRs.profile { VernierRs.idle { serve(2) } })
    assert_equal(7, VernierRs.idle { 7 })
    assert_raises(ArgumentError) { VernierRs.idle }
  end

  def test_known_loops_are_idle_before_their_first_job_but_a_wait_for_a_pool_is_not
    pool = "ActiveRecord::ConnectionAdapters::ConnectionPool::Queue#wait_poll"
    poller = "SolidQueue::Processes::Poller#start_loop"
    idle = [%w[Unicorn::Waiter#get_readers], %w[Pitchfork::Waiter#get_readers],
            %w[Resque::Worker#work Kernel#sleep], %w[Delayed::Worker#start Kernel#sleep],
            %w[GoodJob::Notifier#wait_for_notify PG::Connection#wait_for_notify],
            %w[GoodJob::CLI#start Concurrent::Event#wait Thread::Mutex#sleep],
            [poller, "PG::Connection#exec"]]
    stacks = [*idle, [poller, pool, "Thread::Mutex#sleep"]].map do |frames|
      [frames.map { "#{_1}@gem:some-1.0:some.rb:1" }.join(";"), 100, :blocked]
    end
    sketch("p.json", { "main" => stacks })

    assert_match(/^Time +100 ms blocked, 700 ms idle$/, vernier_rs("view", "p.json").out)
  end

  def test_a_findings_share_is_of_the_requests_own_time
    lock = Mutex.new
    result = VernierRs.profile do
      spin(1)
      pollers = Array.new(8) { Thread.new { loop { next_job } } }
      Array.new(3) do
        Thread.new do
          VernierRs.request("job") do
            refresh_the_cache(lock)
          end
        end
      end.each(&:join)
      pollers.each { _1.kill.join }
    end
    found = result.findings.find { _1[:rule] == :lock_contention }
    share = 100 * found[:seconds] / result.requests.sum { _1[:seconds] }

    assert_in_delta share, found[:message][/(\d+)% of the time/, 1].to_i, 5
  end
end
