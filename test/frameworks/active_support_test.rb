# frozen_string_literal: true

require "test_helper"

class ActiveSupportTest < ProfilerTest
  SUPPORT = %w[active_support active_support/notifications].freeze

  def test_caches_jobs_and_the_applications_own_events_become_markers_with_schemas
    with_rails(*SUPPORT, "active_support/cache", "active_job") do
      ActiveJob::Base.logger = ActiveSupport::Logger.new(nil)
      job = Object.const_set(:MailJob, Class.new(ActiveJob::Base) { def perform(_address) = nil })
      result = VernierRs.profile(hooks: :rails, out: path("p.json")) do
        cache = ActiveSupport::Cache::MemoryStore.new
        cache.write_multi("orders" => "secret")
        cache.read("orders")
        job.perform_now("secret")
        events = ActiveSupport::Notifications
        events.instrument("process_action.action_controller", path: "/a?key=secret", status: 200)
        events.instrument("render_partial.action_view", identifier: "_order.erb", locals: "secret")
        events.instrument("paid.shop", card: "secret") { sleep 0.02 }
      end
      data = result.main_thread[:markers].to_h { [_1[1], _1.last.except(:type)] }

      assert_equal ["orders", true], data["cache_read.active_support"].values_at(:key, :hit)
      names = %w[perform.active_job process_action.action_controller render_partial.action_view]
      assert_equal [{ job: "MailJob", queue: "default" }, { path: "/a", status: 200 },
                    { identifier: "_order.erb" }],
                   data.values_at(*names)
      duration = markers(result.main_thread, "paid.shop").first.then { _1[3] - _1[2] }
      assert_operator duration, :>=, 20_000_000
      described = firefox(result).dig("meta", "markerSchema").map { _1["name"] }
      assert_empty(data.keys.grep(/\./) - described)
      refute_includes result.to_firefox, "secret"
      refute ActiveSupport::Notifications.notifier.listening?("paid.shop")
    end
    viewing("p.json") do |ask|
      listed = ask.call("thread", "select", "t-0") + ask.call("thread", "markers")
      assert_includes listed, "paid.shop"
    end
  end

  def test_cache_keys_and_paths_lose_their_variable_parts
    keys = { "user/ann/cart:12" => "user/?/?:?", :totals => "totals", 12 => "?",
             %w[ann@example.com secret] => ["?", "..."], { "cart/7" => "secret" } => ["cart/?"],
             Struct.new(:name).new("secret") => "?" }
    with_rails(*SUPPORT) do
      events = ActiveSupport::Notifications
      result = VernierRs.profile(hooks: :rails) do
        keys.each_key { |key| events.instrument("cache_read.active_support", key:) }
        events.instrument("process_action.action_controller", path: "/reset/secret", format: "a/b")
      end
      kept = result.main_thread[:markers].map(&:last).select { _1[:type].to_s.include?(".act") }

      assert_equal [*keys.values.map { { key: _1 } }, { path: "/reset/:id" }],
                   kept.map { _1.except(:type) }
    end
  end

  def test_sql_has_no_values
    mysql, postgres, sql_server, other =
      %w[Trilogy PostGIS SQLServer Other].map { Struct.new(:adapter_name).new(_1) }
    cases = {
      [%(SELECT "a1".* FROM "it's" WHERE b2 = $1 AND c = 'x''y\\' ) \
       "AND d IN (1, 2.5e3, 0xff) /* 7 */", postgres] =>
        %(SELECT "a1".* FROM "it's" WHERE b2 = $1 AND c = ? AND d IN (?, ...)),
      ["SELECT E'x\\'y', $a$x'$a$, $$y$$, 'never ends", postgres] => "SELECT ?, ?, ?, ?",
      [%(SELECT `a` WHERE b = 'x\\'y' OR b = "z"), mysql] => "SELECT `a` WHERE b = ? OR b = ?",
      ["SELECT a--1, 'x' # it's\nWHERE b = 'secret'", mysql] =>
        "SELECT a--?, ?\nWHERE b = ?",
      ["SELECT [it's] WHERE b = N'secret'", sql_server] => "SELECT [it's] WHERE b = N?",
      ["SELECT [it's] WHERE b = N'secret'", other] => "SELECT [it?",
      ["SELECT größe1, '\xFF'"] => "SELECT größe1, ?"
    }
    with_rails(*SUPPORT) do
      result = VernierRs.profile(hooks: :activesupport) do
        cases.each_key do |sql, connection|
          query(sql, connection:, binds: ["secret"], type_casted_binds: ["secret"])
        end
      end

      assert_equal cases.values, queries_in(result)
      refute_includes result.to_firefox, "secret"
    end
  end

  def test_a_repeated_notification_keeps_its_own_values_and_its_cost_is_not_the_applications
    with_rails(*SUPPORT) do
      sql = +"SELECT a"
      result = VernierRs.profile(hooks: :rails, interval: 100, out: path("p.json")) do
        [1, 1, 2].each { |rows| query(sql, row_count: rows) }
        query(sql.replace("SELECT b"))
        repeat_for(0.3) { ActiveSupport::Notifications.instrument("paid.shop") }
      end
      data = markers(result.main_thread, "sql.active_record").map(&:last)

      assert_equal([["SELECT a", 1], ["SELECT a", 1], ["SELECT a", 2], ["SELECT b", nil]],
                   data.map { _1.values_at(:sql, :row_count) })
      assert_includes succeeded(vernier_rs("view", "p.json", "--by", "app")).out,
                      "(the profiler's hooks)"
    end
  end

  def test_odd_events_never_reach_the_application_as_errors
    with_rails(*SUPPORT) do
      $VERBOSE = false
      _, warning = capture_io do
        VernierRs.profile(hooks: :rails) do
          ActiveSupport::Notifications.publish("bare.shop")
          value = ActiveSupport::Notifications.instrument("perform.active_job", job: :odd) { 7 }
          assert_equal 7, value
        end
      end

      assert_includes warning, '"perform.active_job" notification got no marker'
    end
  end

  def test_a_trap_may_start_and_stop_it
    with_rails(*SUPPORT) do
      done = Queue.new
      trap("USR1") { done << VernierRs.profile(hooks: :rails) { nil } }
      Process.kill(:USR1, Process.pid)

      assert_kind_of VernierRs::Result, done.pop
      refute ActiveSupport::Notifications.notifier.listening?("paid.shop")
    end
  end

  def test_it_waits_for_the_application_to_load_active_support_and_view_finds_the_repeated_query
    File.write(path("app.rb"), <<~RUBY)
      abort "loaded too soon" if defined?(ActiveSupport)
      require "active_support"
      ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT * FROM orders")
      30.times do |id|
        sql = "SELECT * FROM lines WHERE id = \#{id}"
        ActiveSupport::Notifications.instrument("sql.active_record", sql:)
      end
    RUBY
    succeeded(vernier_rs("run", "--hooks", "rails", "-o", "p.json",
                         RbConfig.ruby, *rails_flags, "app.rb"))
    queries = JSON.parse(succeeded(vernier_rs("view", "p.json", "--json")).out)["queries"]

    assert_equal([[30, "SELECT * FROM lines WHERE id = ?", "app.rb", 6]],
                 queries.map { _1.values_at("count", "name", "file", "line") })
  end

  def test_the_example_of_a_custom_hook_runs
    outcome = run_ruby("#{ROOT}/examples/custom_hook.rb", "p.json")
    assert_equal "2 exceptions were marked.\n", succeeded(outcome).out
    assert_equal [1, 1], read_profile(path("p.json")).dig("counters", 0, "samples", "count")
  end
end
