# frozen_string_literal: true

require "json"
require "socket"
require_relative "work"

# HTTP clients on loopback. They run in a child process, so they need no GVL of the server's.
module Clients
  class << self
    # Each client asks for the next of the paths once it has its answer. Returns every answer's
    # seconds.
    def run(port, count, paths)
      IO.popen("-") do |pipe|
        next JSON.parse(pipe.read) if pipe

        begin
          $stdout.syswrite(JSON.generate(ask(port, count, Queue.new(paths).close)))
        ensure
          exit!
        end
      end
    end

    def p99(times) = times.sort[times.size * 99 / 100]

    private

    def ask(port, count, paths)
      times = []
      client = proc do
        while (path = paths.pop)
          times << Work.timed { get(port, path) }
        end
      end
      Array.new(count) { Thread.new(&client) }.each(&:join)
      times
    end

    def get(port, path)
      status = TCPSocket.open("127.0.0.1", port) do |socket|
        socket.write("GET #{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        socket.read[9, 3]
      end
      raise "the server answered #{path} with #{status.inspect}" unless status == "200"
    end
  end
end
