# frozen_string_literal: true

require "test_helper"

class PumaQueueTest < StackTest
  CLIENTS = 6
  REQUEST = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"

  def test_the_report_has_the_wait_that_clients_saw_with_no_header
    with_puma do |gate, connect|
      result, held = crowd(gate, connect)
      waits = result.requests.map { _1[:queue_seconds] }.sort

      assert_equal CLIENTS, waits.size
      waits.drop(2).each { assert_includes (held - 0.02)..(result.elapsed_seconds + 0.02), _1 }
      assert_reported(held, result.elapsed_seconds)
    end
  end

  # Before Puma 7, the wait is in the kernel, which says nothing of a Unix socket.
  def test_on_a_unix_socket_the_wait_is_the_pools_or_unknown
    with_puma(unix: true) do |gate, connect|
      result, = crowd(gate, connect)
      waits = result.requests.filter_map { _1[:queue_seconds] }

      assert_equal(Puma::Const::VERSION.to_i < 7 ? 0 : CLIENTS, waits.size)
      assert(waits.max(1).all? { _1 > 0.1 })
    end
  end

  def test_a_slow_upload_is_no_time_in_a_queue
    with_puma do |gate, connect|
      gate.close
      lengths = []
      result = VernierRs.profile do
        ["", "X-Request-Start: t=%.3f\r\n"].each do |header|
          lengths << timed { upload(connect.call, header.sub("%.3f") { Time.now.to_f.to_s }) }
        end
      end

      assert_equal 2, result.requests.size
      result.requests.zip(lengths) { |it, all| assert_operator it[:queue_seconds], :<, all - 0.25 }
    end
  end

  private

  # Yields a queue that holds each request until it is closed, and a lambda that makes a client.
  def with_puma(unix: false)
    with_stack("puma", "puma/server", "socket") do
      gate = Queue.new
      app = VernierRs::Middleware.new(->(_) { gate.pop || [200, {}, ["ok"]] })
      server = Puma::Server.new(app, nil, min_threads: 2, max_threads: 2)
      unix ? server.add_unix_listener(path("s")) : server.add_tcp_listener("127.0.0.1", 0)
      server.run
      yield gate, -> { server.binder.ios.first.local_address.connect }
    ensure
      gate&.close
      server&.stop(true)
    end
  end

  # The Result, and the seconds for which both threads were held while the other clients waited.
  def crowd(gate, connect)
    held = nil
    result = VernierRs.profile(out: path("p.json")) do
      clients = Array.new(CLIENTS) { connect.call.tap { _1.write(REQUEST) } }
      Thread.pass until gate.num_waiting == 2
      held = timed { sleep 0.3 }
      gate.close
      clients.each(&:read)
    end
    [result, held]
  end

  # The server says when it has read the headers.
  def upload(client, header)
    client.write("POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n#{header}" \
                 "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    client.gets("\r\n\r\n")
    sleep 0.3
    client.write("ab")
    client.read
  end

  def assert_reported(held, elapsed)
    report = JSON.parse(succeeded(vernier_rs("view", "p.json", "--json")).out)["summary"]

    assert_operator report.dig("queued", "client_p99"), :>=, held - 0.02
    assert_includes held..elapsed, report.dig("puma", "all_busy_seconds")
    assert_includes 2..CLIENTS, report.dig("puma", "max_backlog")
    assert_match(/^Puma +every thread busy for .* a backlog of/,
                 succeeded(vernier_rs("view", "p.json")).out)
  end
end
