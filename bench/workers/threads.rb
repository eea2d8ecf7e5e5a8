# frozen_string_literal: true

# ruby threads.rb THREADS IO_MILLISECONDS: serves the shop on Puma, and prints the requests a
# second, the p99 in the worker and at the client, and what the findings advise.

require "json"
require "socket"
require "./config/environment"
require "puma"
require_relative "../../test/support/work"

CLIENTS = 8
REQUEST = "GET /products HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"

threads, io = ARGV.map { Integer(_1) }
app = lambda do |env|
  sleep(io / 1000.0) if io.positive?
  Rails.application.call(env)
end
server = Puma::Server.new(VernierRs::Middleware.new(app), nil, min_threads: threads,
                                                               max_threads: threads)
port = server.add_tcp_listener("127.0.0.1", 0).addr[1]
server.run

request = lambda do
  status = TCPSocket.open("127.0.0.1", port) { |socket| socket.write(REQUEST) && socket.read[9, 3] }
  status == "200" || abort("the shop answered #{status.inspect}")
end

# The clients are in another process, so that they need no GVL of this one's. Returns their times.
load = lambda do |seconds|
  IO.popen("-") do |pipe|
    next JSON.parse(pipe.read) if pipe

    times = []
    client = -> { Work.repeat_for(seconds) { times << Work.timed(&request) } }
    Array.new(CLIENTS) { Thread.new(&client) }.each(&:join)
    $stdout.syswrite(JSON.generate(times)) && exit!(0)
  end
end

load.call(2)
times = nil
result = VernierRs.profile(interval: 2000) { times = load.call(4) }
server.stop(true)
p99 = ->(all) { all.sort[all.size * 99 / 100] }
advice = result.findings.find { %i[gvl_contention saturated].include?(_1[:rule]) }&.fetch(:advice)
inside = result.requests.map { _1[:seconds] }
puts JSON.generate([times.size / result.elapsed_seconds, p99.call(inside), p99.call(times),
                    advice])
