# frozen_string_literal: true

require "test_helper"

class SlowRequestsTest < ProfilerTest
  def test_a_slow_request_is_saved_afterwards_with_who_held_it_up
    isolated do
      log = []
      app = middleware(log) do |env|
        env["PATH_INFO"] == "/slow" ? Array.new(4) { sleep 0.05 } : first_work(0.001)
      end
      get(app, "/fast")
      hog = named_thread("hog") { VernierRs.with_labels(route: "/export") { loop { second_work } } }
      took = timed { get(app, "/slow") }
      hog.kill
      await { log.any? }
      result = VernierRs::Result.load(Dir[path("slow/slow-*-#{Process.pid}.vernier.json.gz")].first)
      facts = result.meta[:user_metadata]

      assert_equal ["GET /slow", 200, 0], facts.values_at(:request, :status, :slow_requests_skipped)
      assert_in_delta facts[:seconds], result.elapsed_seconds, 0.001
      assert_includes 0.2..took, result.elapsed_seconds
      assert_time result.elapsed_seconds, seconds_in(result.select(labels: { route: "/slow" }))
      outcome = vernier_rs(*log.first.split("vernier-rs ").last.split)
      assert_match(%r{who held the GVL.*on route=/export}m, outcome.out)
    end
  end

  def test_saving_is_rate_limited_and_a_request_that_raises_is_saved_too
    isolated do
      log = []
      app = middleware(log) { sleep(0.16) && raise(IOError) }
      took = timed { 3.times { assert_raises(IOError) { get(app, "/") } } }
      await { log.any? }

      assert_includes 1..(1 + (took / 10)), Dir.children(path("slow")).size
    end
  end

  def test_each_forked_worker_records_for_itself_and_saves_before_it_exits
    script = <<~RUBY
      slow = ->(_) { sleep(0.05) && [200, {}, []] }
      app = VernierRs::Middleware.new(slow, slower_than: 0.01, output_dir: ".")
      app.call({})
      puts Process.pid, Process.wait(fork { app.call({}) })
    RUBY
    pids = succeeded(run_script(script)).out.split.map(&:to_i)

    assert_equal pids.sort, Dir.children(folder).map { VernierRs::Result.load(path(_1)).pid }.sort
  end

  def test_the_mode_may_be_cpu
    script = "VernierRs::Middleware.new(->(_) { sleep 0.05 }, slower_than: 0.01, " \
             "output_dir: '.', mode: :cpu).call({})"
    succeeded(run_script(script))

    assert_equal([:cpu], Dir.children(folder).map { VernierRs::Result.load(path(_1)).meta[:mode] })
  end

  def test_the_slowest_request_of_a_period_keeps_its_file_which_is_named_after_it
    script = <<~RUBY
      app = VernierRs::Middleware.new(->(env) { sleep(env["time"]) && [200, {}, []] },
                                      slower_than: 0.01, output_dir: ".")
      { "/first" => 0.05, "/slowest/7" => 1.5, "/last" => 0.02 }.each do |path, time|
        app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => path, "HTTP_X_REQUEST_ID" => "a", "time" => time)
      end
    RUBY
    log = succeeded(run_script(script)).err
    files = Dir.children(folder)
    facts = VernierRs::Result.load(path(files.first)).meta[:user_metadata]

    assert_match(/\Aslow-\w+-GET-slowest-id-\d+\.vernier\.json\.gz\z/, files.join(" "))
    assert_equal ["GET /slowest/:id", 1], facts.values_at(:request, :slow_requests_skipped)
    assert_match(%r{GET /slowest/:id took .* view --request a .*#{files.first}\n\z}, log)
  end

  def test_only_the_newest_files_are_kept
    isolated do
      $VERBOSE = nil
      VernierRs::Middleware.const_get(:FlightRecorder).const_set(:PERIOD, 0)
      log = []
      app = middleware(log, keep: 1) { sleep 0.16 }
      %w[/first /second].each { get(app, _1) }
      await { log.size == 2 }

      assert_match(/\Aslow-\w+-GET-second-\S+\z/, Dir.children(path("slow")).join(" "))
    end
  end

  def test_bad_options_are_refused_at_boot
    [{ slower_than: "1" }, { output_dir: nil }, { window: 0 }, { interval: 1 },
     { mode: :retained }].each do |bad|
      error = assert_raises(ArgumentError) do
        VernierRs::Middleware.new(nil, slower_than: 1, output_dir: folder, **bad)
      end

      assert_match(/\A#{bad.keys.first} must be/, error.message)
    end
  end

  private

  def middleware(log, **options)
    log.singleton_class.alias_method(:warn, :<<)
    app = ->(env) { [200, {}, [yield(env).to_s]] }
    VernierRs::Middleware.new(app, slower_than: 0.15, output_dir: path("slow"),
                                   logger: log, **options)
  end

  def get(app, path) = app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => path)
end
