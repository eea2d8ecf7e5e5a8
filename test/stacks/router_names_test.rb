# frozen_string_literal: true

require "test_helper"

class RouterNamesTest < StackTest
  def test_sinatra_applications_under_racks_map_keep_their_prefixes
    with_stack("rack", "sinatra/base") do
      app = sinatra { get("/hello/:name") { "hello" } }
      records = records(Rack::URLMap.new("/admin" => app, "/" => app),
                        "GET /admin/hello/ann", "GET /hello/ann")

      assert_equal(["GET /admin/hello/:name", "GET /hello/:name"], records.map { _1[:name] })
    end
  end

  def test_an_agent_may_wrap_sinatras_routes_by_alias_afterwards
    with_stack("rack", "sinatra/base") do
      records(sinatra { get("/") { "" } }, "GET /")
      Sinatra::Base.class_eval do
        alias_method :plain_route_eval, :route_eval
        define_method(:route_eval) { |&route| plain_route_eval(&route) }
      end
      record = records(sinatra { get("/hello/:name") { "hello" } }, "GET /hello/ann").first

      assert_equal ["GET /hello/:name", 200], record.values_at(:name, :status)
    end
  end

  def test_sinatra_names_a_request_by_the_route_that_took_it_and_not_by_its_error_page
    with_stack("rack", "sinatra/base") do
      app = sinatra do
        get("/pots/:number") { pass }
        get("/pots/:slug") { raise IOError }
        get("/sorry") { halt 500 }
        error { call(env.merge("PATH_INFO" => "/sorry")) }
      end

      assert_equal ["GET /pots/:slug", 500, "IOError"],
                   records(app, "GET /pots/tea").first.values_at(:name, :status, :exception)
    end
  end

  def test_a_framework_that_is_loaded_by_the_first_request_still_names_it
    with_stack("rack") do
      app = nil
      lazy = lambda do |env|
        require "sinatra/base"
        (app ||= sinatra { get("/hello/:name") { "hello" } }).call(env)
      end

      assert_equal(["GET /hello/:name"] * 2,
                   records(lazy, "GET /hello/ann", "GET /hello/bob").map { _1[:name] })
    end
  end

  def test_grapes_patterns_are_used_with_their_versions
    with_stack("rack", "active_support/all", "grape", rack: Stacks::GRAPE_RACK) do
      api = Class.new(Grape::API) do
        version "v1", "v2", using: :path
        get("hello/:name") { "hello" }
      end
      records = records(Rack::URLMap.new("/api" => api), "GET /api/v1/hello/ann",
                        "GET /api/v2/hello/bob.json", "PUT /api/v2/hello/ann", "GET /api/v3/ann")

      assert_equal([["GET /api/v1/hello/:name", nil], ["GET /api/v2/hello/:name", "json"],
                    ["GET (not found)", nil]],
                   records.values_at(0, 1, 3).map { _1.values_at(:name, :format) })
      refute_includes records[2][:name], "ann"
    end
  end

  private

  def sinatra(&)
    Sinatra.new(&).tap do |app|
      app.set(host_authorization: { permitted_hosts: [] }, show_exceptions: false,
              dump_errors: false, raise_errors: false)
    end
  end

  def records(app, *lines)
    client = Rack::MockRequest.new(VernierRs::Middleware.new(app))
    VernierRs.profile { lines.each { client.request(*_1.split) } }.requests
  end
end
