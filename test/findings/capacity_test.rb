# frozen_string_literal: true

require "test_helper"
require_relative "../support/clients"
require_relative "../support/upstream"

# A server's threads, pool and queue get one recommendation.
class CapacityFindingsTest < StackTest
  RULES = %i[saturated gvl_contention pool_exhausted slow_upstream lock_contention].freeze

  def ask
    sql = "SELECT * FROM users WHERE id = 7"
    ActiveSupport::Notifications.instrument("sql.active_record", sql:) { sleep 0.002 }
  end

  def geocode(port) = Upstream.get(port, 0.1)

  def test_a_queue_for_threads_that_wait
    with_puma do
      found = only(:saturated, serve(threads: 2, clients: 8) { sleep 0.05 })
      threads = Integer(found[:advice][/threads from 2 to (\d+)/, 1])

      assert_includes 4..9, threads
      assert_nil found[:file]
      refute_finds :saturated, serve(threads: 8, clients: 4) { sleep 0.05 }
    end
  end

  def test_a_queue_beside_a_request_that_is_slower_than_any_wait
    with_puma do
      lengths = Queue.new([1.5]).close
      result = serve(threads: 2, clients: 6) { sleep(lengths.pop || 0.05) }

      assert_finds :saturated, result, /clients saw a p\d\d of/
    end
  end

  def test_a_queue_for_threads_that_compute
    with_puma do
      found = only(:saturated, serve(threads: 4, clients: 16, requests: 48) { compute(0.015) })

      assert_match(/\ARun twice as many processes, each with a core of its own/, found[:advice])
    end
  end

  def test_a_slow_upstream_that_fills_the_server
    with_puma do
      Upstream.open do |port|
        result = serve(threads: 2, clients: 8) { geocode(port) }

        only(:saturated, result)
        assert_finds :saturated, result, /of waits for an upstream, in Upstream.get/
      end
    end
  end

  def test_a_pool_that_a_slow_upstream_exhausts
    with_puma do
      Upstream.open do |port|
        pool = ConnectionPool.new(size: 2, timeout: 60) { Object.new }
        result = serve(threads: 4, clients: 12) { pool.with { geocode(port) } }

        assert_match(/the pool's size to at least 4/, only(:pool_exhausted, result)[:advice])
        assert_finds :pool_exhausted, result, /held by Upstream.get.* in the queue for a thread/
      end
    end
  end

  def test_a_pool_whose_holders_compute
    with_rails("connection_pool") do
      pool = ConnectionPool.new(size: 2, timeout: 60) { Object.new }
      work = proc { 6.times { compute(0.01).then { sleep 0.0001 } } }
      page = proc { VernierRs.request("page") { pool.with(&work) } }
      found = only(:pool_exhausted, VernierRs.profile { in_threads(8, &page) })

      assert_match(/twice as many processes, .* 4 threads and a pool of 4\.\z/, found[:advice])
    end
  end

  def test_a_burst_on_the_gvl_is_no_reason_to_keep_a_pool_small
    with_rails("connection_pool") do
      pool = ConnectionPool.new(size: 2, timeout: 60) { Object.new }
      job = proc { sleep(0.05).then { compute(0.001) }.then { pool.with { sleep 0.2 } } }
      result = VernierRs.profile { in_threads(12) { VernierRs.request("job", &job) } }

      assert_match(/\ARaise the pool's size/, only(:pool_exhausted, result)[:advice])
    end
  end

  def test_a_pool_that_the_queries_exhaust_is_the_same_finding
    with_rails("active_support", "active_support/notifications", "connection_pool") do
      pool = ConnectionPool.new(size: 1, timeout: 60) { Object.new }
      result = VernierRs.profile(hooks: :rails) do
        in_threads(3) { VernierRs.request("GET /users") { pool.with { 40.times { ask } } } }
      end

      assert_finds :n_plus_one, result, /; with it go .* of waits for a pool/, at: :ask
      refute_finds :pool_exhausted, result
    end
  end

  def test_a_proxys_slow_clock_is_no_queue
    with_puma do
      late = ->(env) { env["HTTP_X_REQUEST_START"] = "t=#{Time.now.to_f - 2}" }

      refute_finds :saturated, serve(threads: 4, clients: 1, before: late) { sleep 0.01 }
    end
  end

  private

  def with_puma(&) = with_stack("puma", "puma/server", "connection_pool", &)

  def only(rule, result)
    found = result.findings.select { RULES.include?(_1[:rule]) }

    assert_equal [rule], found.map { _1[:rule] }, found
    found.first
  end

  def serve(threads:, clients:, requests: 24, before: nil, &work)
    app = VernierRs::Middleware.new(->(_) { work.call.then { [200, {}, ["ok"]] } })
    front = ->(env) { app.call(env.tap { before&.call(_1) }) }
    server = Puma::Server.new(front, nil, min_threads: threads, max_threads: threads)
    port = server.add_tcp_listener("127.0.0.1", 0).addr[1]
    server.run
    VernierRs.profile { Clients.run(port, clients, ["/"] * requests) }
  ensure
    server&.stop(true)
  end
end
