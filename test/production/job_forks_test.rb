# frozen_string_literal: true

require "test_helper"

class JobForksTest < ProfilerTest
  PRELUDE = <<~'RUBY'
    def flusher(mode, folder, interval: 600, **options)
      collector = VernierRs::Collector.new(mode, options)
      VernierRs::Flusher.new(collector, interval:, pattern: "#{folder}/%{pid}-%{index}.json").start
    end

    def fork_job(id, &job)
      fork do
        VernierRs.request("job", id:, &job)
        exit!(0)
      end
    end

    def nap(seconds) = sleep(seconds)
  RUBY

  def run_worker(source) = succeeded(run_script("#{PRELUDE}\n#{source}"))

  def files(name = "time") = Dir[path("#{name}/*.json")]

  def merged = VernierRs::Result.merge(files.map { VernierRs::Result.load(_1) })

  def ids(result = merged) = result.requests.select { _1[:finished] }.map { Integer(_1[:id]) }.sort

  def writers = files.map { File.basename(_1).to_i }.uniq

  def test_a_workers_file_has_the_records_and_samples_of_its_forks_on_one_thread
    outcome = run_worker(<<~RUBY)
      flusher(:wall, "time") && flusher(:retained, "heap", gc: false)
      12.times { |id| Process.wait(fork_job(id) { nap(0.02) }) }
      Process.wait(fork { VernierRs.request("job", id: 12) { nap(0.02) } })
      print Process.pid
    RUBY
    result = VernierRs::Result.load(files.first)
    lanes = result.threads.values.select { _1[:name] == "forked for a job" }

    assert_equal [1, 1, 1, ""], [files.size, files("heap").size, lanes.size, outcome.err]
    assert_equal [Integer(outcome.out), "-e"], [result.pid, result.main_thread[:name]]
    assert_equal [*0..12], ids(result)
    assert_operator seconds_in(result, "#nap"), :>, 0.8 * 13 * 0.02
  end

  def test_forks_that_run_side_by_side_or_outlast_a_period_lose_nothing
    run_worker(<<~RUBY)
      flusher(:wall, "time", interval: 0.05)
      3.times do |round|
        4.times { |index| fork_job((4 * round) + index) { nap(index * 0.06) } }
        Process.waitall
      end
    RUBY

    assert_equal [1, [*0..11]], [writers.size, ids]
    assert_operator seconds_in(merged, "#nap"), :>, 0.8 * 3 * 0.36
  end

  def test_a_job_that_outlasts_periods_is_one_record_and_its_worker_one_thread
    run_worker(<<~RUBY)
      flusher(:wall, "time", interval: 0.5)
      sleep 0.25
      Process.wait(fork_job(0) { nap(1.1) })
    RUBY
    result = merged

    assert_equal([true], result.requests.map { _1[:finished] })
    assert_equal(2, result.threads.values.count { _1[:is_main] })
  end

  def test_a_fork_in_the_middle_of_a_job_is_a_jobs_fork_but_one_with_no_job_is_not
    run_worker(<<~RUBY)
      flusher(:wall, "time")
      VernierRs.request("job", id: 0) { Process.wait(fork { nap(0.1) }) }
      File.write("early", Dir["time/*"].join)
      Process.wait(fork { nil })
    RUBY

    assert_equal ["", 2], [File.read(path("early")), writers.size]
    assert_operator seconds_in(merged, "#nap"), :>, 0.08
  end

  def test_a_fork_that_serves_http_keeps_its_own_files
    run_worker(<<~RUBY)
      flusher(:wall, "time")
      app = VernierRs::Middleware.new(->(_) { [200, {}, []] })
      Process.wait(fork do
        VernierRs.request("warm up") { nil }
        app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/").last.close
      end)
    RUBY

    assert_equal 2, writers.size
  end

  { "has stopped its flusher" => "own.stop; writer.close; Process.waitall",
    "has been killed" => "Process.kill(:KILL, Process.pid)" }.each do |state, ending|
    define_method("test_a_fork_writes_its_own_file_if_its_parent_#{state.tr(" ", "_")}") do
      run_script(<<~RUBY)
        #{PRELUDE}
        own = flusher(:wall, "time")
        Process.wait(fork_job(0) { nil })
        reader, writer = IO.pipe
        fork_job(1) { writer.close || (reader.read && nap(0.05)) }
        #{ending}
      RUBY

      assert_includes files.map { ids(VernierRs::Result.load(_1)) }, [1]
    end
  end

  def test_no_thread_goes_on_after_a_forks_exit
    outcome = run_worker(<<~RUBY)
      flusher(:wall, "time")
      10.times do |id|
        Process.wait(fork do
          VernierRs.request("job", id:) { nap(0.02) }
          timer = Thread.new { loop { sleep(0.0005) && $exiting && $stdout.syswrite("x") } }
          Thread.pass until timer.status == "sleep"
          $exiting = true
          exit!(0)
        end)
      end
    RUBY

    assert_equal ["", [*0...10]], [outcome.out, ids]
  end

  def test_a_fork_that_becomes_a_daemon_is_still_profiled
    run_worker(<<~RUBY)
      flusher(:wall, "time")
      reader, writer = IO.pipe
      fork do
        VernierRs.request("job", id: 0) { nil }
        Process.daemon(true, true)
        VernierRs.request("job", id: 1) { nil }
      end
      writer.close
      reader.read
    RUBY

    assert_equal [0, 1], ids
  end

  def test_neither_waits_for_the_other_and_no_descriptor_is_opened
    outcome = run_worker(<<~RUBY)
      flusher(:wall, "time")
      descriptors = -> { Dir.children("/dev/fd").size }
      before, worker = descriptors.call, Process.pid
      Process.wait(fork_job(0) { Process.kill(:KILL, Process.pid) })
      Process.wait(fork_job(1) { $stdout.syswrite("\#{descriptors.call - before} ") })
      # The child stops the worker, which goes on only when the child's exit has closed the pipe.
      reader, writer = IO.pipe
      spawn("cat; kill -CONT \#{worker}", in: reader)
      go, ready = IO.pipe
      fork_job(2) { ready.close || (go.read && Process.kill(:STOP, worker)) }
      [reader, writer, go, ready].each(&:close)
      Process.waitall
      print descriptors.call - before
    RUBY

    assert_equal ["0 0", 1, [1, 2]], [outcome.out, files.size, ids]
  end
end
