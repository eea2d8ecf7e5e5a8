# frozen_string_literal: true

require "test_helper"
require "socket"

class IdleTest < ProfilerTest
  # Each thread parks for good, in a process of its own.
  PROGRAM = <<~RUBY
    require "socket"
    queue, lock, server, (reader, _writer) = Queue.new, Mutex.new.lock, TCPServer.new("127.0.0.1", 0), IO.pipe
    def check_out(queue) = queue.pop
    def worker_loop(queue) = (queue.pop.call while true)
    def serve(queue) = loop { queue.pop.call }
    def job(name, &) = Thread.new(Queue.new << Proc.new(&)) { |jobs| loop { jobs.pop.call } }.name = name
    {
      "idle block" => -> { queue.pop },
      "idle timer" => -> { loop { sleep 100 } },
      "idle listener" => -> { loop { server.accept } },
      "idle method with a loop" => -> { serve(queue) },
      "idle worker" => -> { worker_loop(queue) },
      "busy with labels" => -> { VernierRs.with_labels(job: 1) { queue.pop } },
      "busy on a lock" => -> { lock.lock },
      "busy in a method" => -> { check_out(queue) },
      "busy reading" => -> { reader.read },
      "busy joining" => -> { Thread.main.backtrace && Thread.list.first(2).last.join },
      "busy with a full queue" => -> { SizedQueue.new(1) << 1 << 2 }
    }.each { |name, body| Thread.new(&body).name = name }
    job("busy in a job's queue") { queue.pop }
    job("busy in a job's sleep") { sleep }
    sleep 0.01 until (Thread.list - [Thread.main]).all?(&:stop?)
    VernierRs.profile(out: "parked.json") { sleep 0.3 }
  RUBY

  def idle_shares(report)
    report["threads"].to_h { [_1["name"], (_1["idle"] / (_1["idle"] + _1["blocked"])).round(1)] }
  end

  def test_only_a_wait_for_work_is_idle
    File.write(path("app.rb"), PROGRAM)
    succeeded(run_ruby("-rvernier_rs", "app.rb"))
    result = VernierRs::Result.load(path("parked.json"))
    report = view_json(result, "--top", "50")
    shares = idle_shares(report)

    assert_equal 14, shares.size
    assert_equal(shares.to_h { |name, _| [name, name.start_with?("idle") ? 1.0 : 0.0] }, shares)
    assert_in_delta report.dig("summary", "time", "blocked"), seconds_of(result.waits), 1e-6
  end

  def test_concurrent_rubys_threads_are_idle_between_jobs_whoever_started_them
    with_rails("concurrent") do
      pool = Concurrent::FixedThreadPool.new(2, name: "pool")
      VernierRs.with_labels(route: "/") { 2.times { pool.post { sleep(0.05) } } }
      await { pool.completed_task_count == 2 }
      stuck = Concurrent::FixedThreadPool.new(1, name: "stuck").tap { _1.post { Queue.new.pop } }
      result = VernierRs.profile { sleep(0.3) }
      shares = idle_shares(view_json(result)).select { |name, _| name.match?(/pool|stuck/) }

      assert_equal [1.0, 1.0, 0.0], shares.sort.map(&:last)
      assert_match(/2 threads on a queue, at \S+Worker#create_worker: pool-worker/, view(result))
      assert stuck.running?
    end
  end

  def test_a_server_that_hangs_as_it_stops_is_not_idle_and_its_launcher_is_not_the_answer
    launch = "<main>@bin/puma:9;Puma::Cluster#run@gem:puma-6.6:cluster.rb:4"
    stop = "Puma::Cluster#stop_workers@gem:puma-6.6:cluster.rb:57;Kernel#sleep"
    sketch("p.json", { "main" => [["#{launch};IO#wait_readable", 900, :blocked],
                                  ["#{launch};#{stop}", 100, :blocked]] })
    report = succeeded(vernier_rs("view", "p.json")).out

    assert_match(/^Time +100 ms blocked, 900 ms idle$/, report)
    assert_match(/in a sleep, at Puma::Cluster#stop_workers .*cluster.rb:57$/, report)
  end

  def test_a_busy_program_does_not_list_its_parked_threads_unless_asked
    parked = parked_thread("parked") { Queue.new.pop }
    result = VernierRs.profile { spin(0.2) }
    parked.kill.join

    refute_includes view(result), "are parked"
    [%w[--waits], %w[--state idle]].each do |flags|
      assert_match(/on a queue.*: .*parked/, view(result, *flags))
    end
  end
end
