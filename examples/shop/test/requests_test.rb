# frozen_string_literal: true

require_relative "shop_test"
require_relative "../../../test/support/pyroscope_stand_in"

# The Railtie's records, against what the client and Rails saw.
class RequestsTest < ShopTest
  TARGETS = { "/orders" => "GET /orders", "/products/3" => "GET /products/:id",
              "/products" => "GET /products" }.freeze

  FEED = <<~RUBY
    class FeedsController < ActionController::Base
      include ActionController::Live
      # As in Rails 8.
      POOL = Concurrent::FixedThreadPool.new(1).tap { _1.post { nil } }
      ActionController::Live.define_method(:new_controller_thread) { |&action| POOL.post(&action) }
      def show = stream_rows && response.stream.close
      def stream_rows = sleep(0.05) && Product.first
    end
    Rails.application.routes.draw { get "feeds/:name", to: "feeds#show" }
    env = Rack::MockRequest.env_for("http://127.0.0.1/feeds/news")
    result = VernierRs.profile { Rails.application.call(env).last.tap { _1.each { nil } }.close }
    puts result.select(labels: { route: "/feeds/:name" }).to_collapsed.include?("stream_rows")
    p result.requests.map { _1.values_at(:name, :queries) }
  RUBY

  def test_counts_are_the_clients_and_lengths_are_railss_own
    seen = load_the_shop
    report = view("profiles", "--requests", "--top", "1000")
    routes = report["routes"].to_h { [_1["name"], _1] }

    assert_equal(TARGETS.values.to_h { [_1, 30] }, routes.transform_values { _1["count"] })
    assert_operator routes["GET /orders"]["queries"], :>, 50
    assert_lengths seen, report["slowest_requests"].to_h { _1.values_at("id", "seconds") }
  end

  def test_the_settings_turn_on_slow_requests_and_pyroscope
    server = PyroscopeStandIn.new
    succeed({ "PROFILES" => path("profiles") }, "ruby", "-r./config/application", "-e", <<~RUBY)
      Rails.configuration.vernier_rs.slower_than = 0.01
      Rails.configuration.vernier_rs.pyroscope = { url: "#{server.url}", app: "shop" }
      Rails.application.initialize!
      Rack::MockRequest.new(Rails.application).get("http://127.0.0.1/export")
    RUBY

    assert_match(/\Aslow-\w+-GET-export-/, Dir.children(path("profiles/slow")).first)
    refute_empty server.pushes
  ensure
    server.close
  end

  def test_a_script_is_not_recorded
    script = "Rails.application.tap(&:load_runner).call(Rack::MockRequest.env_for('/status'))"
    succeed({ "PROFILES" => path("profiles") }, "ruby", "-r./config/environment", "-e", script)

    refute_path_exists path("profiles")
  end

  def test_work_on_a_pool_counts_for_its_request
    assert_equal %(true\n[["GET /feeds/:name", 1]]\n),
                 succeed("ruby", "-r./config/environment", "-e", FEED)
  end

  def test_load_async_counts_for_its_request
    script = <<~RUBY
      ActiveRecord.async_query_executor = :global_thread_pool
      ActiveRecord::Base.establish_connection(ActiveRecord::Base.remove_connection)
      count = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000) " \\
              "SELECT MAX(i) FROM n"
      load = -> { Product.where("id < (\#{count})").load_async.tap { sleep 1 }.to_a }
      ask = -> { Rails.application.executor.wrap(&load) }
      ask.call
      result = VernierRs.profile { VernierRs.request("async", &ask) }
      p result.select(labels: { request: "async" }).threads.size, result.requests.first[:queries]
    RUBY

    assert_equal "2\n1\n", succeed("ruby", "-r./config/environment", "-e", script)
  end

  private

  # Each request's id, and its seconds by Rails's own clock.
  def load_the_shop
    responses = nil
    with_puma({ "PROFILES" => path("profiles"), "WEB_CONCURRENCY" => "2" }) do
      responses = Array.new(3) { Thread.new { (TARGETS.keys * 10).map { ask(_1) } } }.map(&:value)
    end
    responses.flatten.to_h { [_1["x-request-id"], _1["x-runtime"].to_f] }
  end

  def ask(target) = Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(target) }

  # A record also has the writing of the response, and any wait for the GVL in that.
  def assert_lengths(theirs, ours)
    assert_equal theirs.keys.sort, ours.keys.sort
    assert(ours.all? { |id, seconds| seconds >= theirs[id] })
    close = ours.count { |id, seconds| seconds <= (1.05 * theirs[id]) + 0.001 }

    assert_operator close, :>, ours.size / 10
  end
end
