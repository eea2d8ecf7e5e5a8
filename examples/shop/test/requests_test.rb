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

    env = Rack::MockRequest.env_for("http://127.0.0.1/feeds/news?vernier=1")
    file = Rails.application.call(env).last.to_enum.to_a.join
    own = VernierRs::Result.load(StringIO.new(file))
    p %w[stream_rows products].map { own.to_firefox.include?(_1) }
  RUBY

  def test_counts_are_the_clients
    ids = load_the_shop(TARGETS.keys * 10, clients: 3)
    report = view("profiles", "--requests", "--top", "1000")
    routes = report["routes"].to_h { [_1["name"], _1] }

    assert_equal(TARGETS.values.to_h { [_1, 30] }, routes.transform_values { _1["count"] })
    assert_operator routes["GET /orders"]["queries"], :>, 50
    assert_equal ids.sort, report["slowest_requests"].map { _1["id"] }.sort
  end

  # The log has the action alone, in whole milliseconds. A record also has the middleware and the
  # writing of the response, which a slow machine stretches. So only the long ones must be close.
  def test_lengths_are_those_in_railss_log
    load_the_shop((TARGETS.keys * 20) + (["/export"] * 3), clients: 1)
    excess = view("profiles", "--requests", "--top", "1000")["slowest_requests"].map do |record|
      excess_over_log(*record.values_at("id", "seconds"))
    end

    assert_operator excess.min, :>=, -1
    assert_operator excess.first(3).sort[1], :<=, 1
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

  def test_objects_and_the_heap_are_sampled_in_bursts
    succeed({ "PROFILES" => path("profiles") }, "ruby", "-r./config/application", "-e", <<~RUBY)
      Rails.configuration.vernier_rs.allocation_interval = 500
      Rails.configuration.vernier_rs.sample_rate = 0.002
      Rails.application.initialize!
      50.times { Rack::MockRequest.new(Rails.application).get("http://127.0.0.1/orders") }
    RUBY

    assert_operator view("profiles").dig("summary", "allocated", "margin"), :>, 0
    assert view("profiles/heap").dig("summary", "retained").key?("margin")
  end

  def test_a_script_is_not_recorded
    script = "Rails.application.tap(&:load_runner).call(Rack::MockRequest.env_for('/status'))"
    succeed({ "PROFILES" => path("profiles") }, "ruby", "-r./config/environment", "-e", script)

    refute_path_exists path("profiles")
  end

  def test_work_on_a_pool_counts_for_its_request
    assert_equal %(true\n[["GET /feeds/:name", 1]]\n[true, true]\n),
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

  # Returns each request's id.
  def load_the_shop(targets, clients:)
    env = { "PROFILES" => path("profiles"), "WEB_CONCURRENCY" => "2", "SHOP_LOG_LEVEL" => "info",
            "SHOP_YJIT" => "0" }
    client = -> { targets.map { ask(_1)["x-request-id"] } }
    with_puma(env) { Array.new(clients) { Thread.new(&client) }.flat_map(&:value) }
  end

  # As a multiple of the tolerance, which is a millisecond or 5%, and the log's rounding.
  def excess_over_log(id, seconds)
    @log ||= File.read(File.join(ENV.fetch("SHOP_DATA"), "rails.log"))
    logged = Integer(@log[/\[#{id}\] Completed .* in (\d+)ms/, 1])
    ((seconds * 1000) - logged) / (0.5 + [1, 0.05 * logged].max)
  end

  def ask(target) = Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(target) }
end
