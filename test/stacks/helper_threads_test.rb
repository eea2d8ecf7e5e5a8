# frozen_string_literal: true

require "test_helper"

# Queries that other threads send for a request.
class HelperThreadsTest < StackTest
  FEATURES = %w[logger rails active_record/railtie action_controller/railtie pg].freeze

  def with_app
    url = postgres_url
    with_stack(*FEATURES) do
      require "vernier_rs/rails"
      ENV["DATABASE_URL"] = url
      boot
      ActiveRecord::Base.lease_connection.execute("CREATE TABLE pots (id serial PRIMARY KEY)")
      Object.const_set(:Pot, Class.new(ActiveRecord::Base)).first
      yield
    end
  end

  def boot
    config = Object.const_set(:App, Class.new(Rails::Application)).config
    { root: folder, eager_load: false, secret_key_base: "x" * 40, logger: Logger.new(nil),
      hosts: [] }.each { |name, value| config.public_send("#{name}=", value) }
    config.active_record.async_query_executor = :global_thread_pool
    App.initialize!
  end

  def test_load_async_is_a_wait_for_the_database_and_its_thread_has_the_requests_labels
    with_app do
      result = VernierRs.profile(hooks: :rails) do
        VernierRs.request("page") { App.executor.wrap { wait_for_async_query } }
      end
      record = result.requests.first
      pooled = waits_under(result, "#execute_or_skip").first

      assert_equal :io, waits_under(result, "#execute_or_wait").first[:kind]
      assert_equal 1, record[:queries]
      assert_equal [nil, { request: "page" }], [record[:waits][:lock], pooled[:labels]]
      assert_match(/on the database, at HelperThreadsTest#wait_for_async_query/, view(result))
    end
  end

  def wait_for_async_query
    promise = Pot.async_find_by_sql("SELECT pg_sleep(0.5) AS nap")
    running = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    await { Pot.lease_connection.raw_connection.exec(running).any? || !promise.pending? }
    promise.value
  end

  def test_a_live_actions_queries_count_in_their_own_request
    with_app do
      pool = Concurrent::SingleThreadExecutor.new
      live_controller(pool)
      App.routes.draw { get "pots", to: "pots#index" }
      client = Rack::MockRequest.new(App)
      result = VernierRs.profile(hooks: :rails) { 12.times { client.get("/pots") } }
      row = view_json(result, "--requests").fetch("queries").first

      assert_equal([2] * 12, result.requests.map { _1[:queries] })
      assert_equal [24, 2], row.values_at("count", "most")
    end
  end

  # Rails 7.2 starts a thread for each action. The pool makes it reuse one, as Rails 8 does.
  def live_controller(pool)
    Object.const_set(:PotsController, Class.new(ActionController::Base) do
      include ActionController::Live

      def index = 2.times { Pot.where(id: _1).to_a }.then { render plain: "done" }
    end)
    ActionController::Live.define_method(:new_controller_thread) { |&action| pool.post(&action) }
  end
end
