# frozen_string_literal: true

require "test_helper"

class UnfinishedTest < ProfilerTest
  def setup = FileUtils.mkdir_p(path("all"))

  def test_a_killed_workers_request_is_listed_once_with_its_age_and_place
    File.write(path("app.rb"), <<~RUBY)
      def ask_upstream = IO.pipe { |reader, _| reader.read }
      collector = VernierRs::Collector.new(:wall, interval: 10_000).tap(&:start)
      3.times { VernierRs.request("GET /issues", id: "ok") { sleep 0.005 } }
      stuck = Thread.new { VernierRs.request("GET /issues", id: "stuck") { ask_upstream } }
      sleep 0.01 until stuck.stop?
      4.times { sleep(0.3) && collector.flush.write(out: "all/\#{_1}.json.gz") }
      Process.kill(:KILL, $$)
    RUBY
    run_ruby("-rvernier_rs", "app.rb")

    [nil, 1].each do |part_events|
      query = VernierRs.const_get(:Native)::Query.new({ json: true, view: "requests",
                                                        part_events: })
      report = JSON.parse(query.view([path("all")]))
      request, place, *others = report["unfinished_requests"]

      assert_equal ["stuck", "Object#ask_upstream, waiting on IO", 1, []],
                   [request["id"], place["name"], place["line"], others]
      assert_operator request["seconds"], :>=, 1.2
      assert_equal [3], report["routes"].map { _1["count"] }
    end
    assert_match(/^Requests +3, with 1 name; 1 unfinished after/, vernier_rs("view", "all").out)
    assert_match(/ask_upstream/, succeeded(vernier_rs("view", "all", "--request", "stuck")).out)
  end

  def test_each_period_lists_the_request_and_its_end_replaces_those_records
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    periods = VernierRs.request("job", id: 7) { Array.new(2) { sleep(0.03) && collector.flush } }
    periods << collector.stop
    first, second, last = periods.map { |period| period.requests.then { |(only)| only } }

    assert_equal [false, false, true], [first, second, last].map { _1[:finished] }
    assert_operator second[:seconds], :>=, first[:seconds] + 0.03
    assert_in_delta second[:seconds], second[:breakdown].values.sum, 1e-6
    assert_operator second[:breakdown][:blocked], :>=, 0.05
    assert_equal [true], VernierRs::Result.merge(periods).requests.map { _1[:finished] }
    assert_equal [second[:seconds]],
                 VernierRs::Result.merge(periods.take(2)).requests.map { _1[:seconds] }
    periods[1].write(out: path("p.json"))

    assert_equal periods[1].requests, VernierRs::Result.load(path("p.json")).requests
  end

  def test_a_request_keeps_its_labels_while_others_come_and_go
    VernierRs.profile do |collector|
      stuck = parked_thread("stuck") do
        VernierRs.request("stuck") { VernierRs.with_labels(step: 1) { sleep } }
      end
      periods = Array.new(4) do |period|
        5.times { |number| VernierRs.request("other #{period} #{number}") { nil } }
        collector.flush.requests.reject { _1[:finished] }.map { _1[:labels] }
      end
      stuck.kill.join

      assert_equal [[{ request: "stuck" }]] * 4, periods
    end
  end

  def test_a_snapshot_and_a_window_keep_no_stale_record
    [{}, { window: 5 }].each do |options|
      result = VernierRs.profile(**options) do |collector|
        snapshot = VernierRs.request("job") { Array.new(2) { collector.snapshot }.last }

        assert_equal [false], snapshot.requests.map { _1[:finished] }
      end

      assert_equal [true], result.requests.map { _1[:finished] }
    end
  end

  def test_a_profile_inside_a_request_does_not_list_that_request
    inner = nil
    VernierRs.profile { VernierRs.request("outer") { inner = VernierRs.profile { sleep 0.01 } } }

    assert_empty inner.requests
  end

  def test_a_rack_request_has_its_route_and_never_its_path
    with_rails("rack", "rack/mock") do
      snapshot = nil
      VernierRs.profile do |collector|
        app = ->(_) { [200, {}, []].tap { snapshot = collector.snapshot } }
        Rack::MockRequest.new(VernierRs::Middleware.new(app))
                         .get("/orders/4711", "HTTP_X_REQUEST_ID" => "a1")
      end

      assert_equal [["GET /orders/:id", "a1", nil, false]],
                   snapshot.requests.map { _1.values_at(:name, :id, :status, :finished) }
    end
  end

  needs :fiber_waits
  def test_suspended_fibers_requests_are_where_they_wait
    with_async do
      result = nil
      VernierRs.profile do |collector|
        Async do |task|
          stuck = task.async { VernierRs.request("stuck") { wait_for_ever } }
          VernierRs.request("quick") { sleep 0.05 }
          result = collector.snapshot
          stuck.stop
        end
      end
      request, place = view_json(result, "--requests")["unfinished_requests"]

      assert_equal "stuck", request["name"]
      assert_match(/#wait_for_ever, waiting/, place["name"])
    end
  end

  private

  def wait_for_ever = sleep
end
