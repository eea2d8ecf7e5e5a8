# frozen_string_literal: true

require "net/http"
require "socket"

# An HTTP service on loopback, in a process of its own. It answers /0.05 after 0.05 seconds.
module Upstream
  class << self
    # Yields the service's port.
    def open
      server = TCPServer.new("127.0.0.1", 0)
      pid = fork do
        loop { Thread.new(server.accept) { answer(_1) } }
      ensure
        exit!
      end
      yield server.addr[1]
    ensure
      Process.kill(:KILL, pid) && Process.wait(pid) if pid
      server&.close
    end

    def get(port, seconds)
      Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get("/#{seconds}").body }
    end

    private

    def answer(client)
      sleep Float(client.gets("\r\n\r\n")[%r{/([\d.]+)}, 1])
      client.write("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")
    ensure
      client.close
    end
  end
end
