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

  def test_a_file_counts_the_requests_that_were_skipped_and_only_the_newest_are_kept
    isolated do
      log = []
      app = middleware(log, keep: 1) { sleep 0.16 }
      requests = 0
      get(app, "/#{requests += 1}") while log.size < 2
      files = Dir[path("slow/*")]
      facts = VernierRs::Result.load(files.first).meta[:user_metadata]

      assert_equal [1, facts[:request][/\d+/].to_i - 2], [files.size, facts[:slow_requests_skipped]]
      assert_operator facts[:slow_requests_skipped], :>, 0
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
