# frozen_string_literal: true

# Prints, by interval, [each round's throughput ratio, unprofiled requests a second, unprofiled p99,
# profiled p99] for the shop on Puma. The same workers take the load with and without the profiler,
# in turns. An interval of zero is a control.

require "json"
require "socket"
require "tmpdir"
require_relative "../../test/support/work"

WORKERS = 2
CLIENTS = 10
REQUEST = "GET /products HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"

profiler, yjit, *intervals = ARGV
port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }

request = lambda do
  status = TCPSocket.open("127.0.0.1", port) { |socket| socket.write(REQUEST) && socket.read[9, 3] }
  status == "200" || abort("the shop answered #{status.inspect}")
end

# The time that it took, and each request's.
load = lambda do |seconds|
  latencies = []
  client = -> { Work.repeat_for(seconds) { latencies << Work.timed(&request) } }
  [Work.timed { Array.new(CLIENTS) { Thread.new(&client) }.each(&:join) }, latencies]
end

summarize = lambda do |turns|
  latencies = turns.flat_map(&:last).sort
  [latencies.size / turns.sum(&:first), latencies[latencies.size * 99 / 100]]
end

Dir.mktmpdir do |folder|
  listener = UNIXServer.new("#{folder}/control")
  env = { "PORT" => port.to_s, "WEB_CONCURRENCY" => WORKERS.to_s, "SHOP_YJIT" => yjit,
          "PROFILER" => profiler, "CONTROL" => listener.path }
  puma = spawn(env, "bundle", "exec", "puma", "-C", "#{__dir__}/shop_puma.rb", out: File::NULL)
  workers = Array.new(WORKERS) do
    listener.wait_readable(120) ? listener.accept : abort("Puma didn't start")
  end
  tell = ->(interval) { workers.each { _1.puts(interval) }.each(&:gets) }
  load.call(8)

  turns = Hash.new { |all, interval| all[interval] = [] }
  Integer(ENV.fetch("ROUNDS", 200)).times do
    [nil, *intervals].shuffle.each do |interval|
      is_profiled = interval.to_i.positive?
      tell.call(interval) if is_profiled
      turns[interval] << load.call(0.2)
      tell.call(0) if is_profiled
    end
  end
  rows = intervals.map do |interval|
    pairs = turns[interval].zip(turns[nil])
    ratios = pairs.map { |pair| pair.map { |turn| summarize.call([turn]).first }.reduce(:/) }
    [ratios, *summarize.call(turns[nil]), summarize.call(turns[interval]).last]
  end
  puts JSON.generate(rows)
ensure
  Process.kill(:TERM, puma) && Process.wait(puma) if puma
end
