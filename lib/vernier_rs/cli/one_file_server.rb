# frozen_string_literal: true

require "securerandom"
require "socket"

module VernierRs
  module CLI
    # Serves some bytes once, on loopback and under a random path, to a page of one origin.
    class OneFileServer
      # Seconds that a client may stall for, and the most bytes in its request.
      TIMEOUT = 10
      LONGEST_REQUEST = 16_384

      attr_reader :url

      def initialize(body, origin:)
        @body = body
        @origin = origin
        @server = TCPServer.new("127.0.0.1", 0)
        @path = "/#{SecureRandom.hex(24)}/profile.json.gz"
        @url = "http://127.0.0.1:#{@server.addr[1]}#{@path}"
      end

      # Returns once they have been sent. A browser opens connections that it never uses, so each
      # has a thread.
      def serve
        loop { Thread.new(@server.accept) { |client| answer(client) } }
      rescue IOError
        nil
      end

      private

      def answer(client)
        client.timeout = TIMEOUT
        verb, path = client.gets("\r\n\r\n", LONGEST_REQUEST).to_s.split(" ", 3)
        return respond(client, "404 Not Found") unless path == @path
        return respond(client, "204 No Content") if verb == "OPTIONS"
        return respond(client, "405 Method Not Allowed") unless verb == "GET"

        respond(client, "200 OK", @body)
        client.close
        @server.close
      rescue IOError, SystemCallError
        nil
      ensure
        client.close
      end

      # Chrome asks first whether a public page may reach this machine.
      def respond(client, status, body = "")
        headers = ["Access-Control-Allow-Origin: #{@origin}",
                   "Access-Control-Allow-Private-Network: true",
                   "Content-Type: application/octet-stream", "Content-Length: #{body.bytesize}",
                   "Cache-Control: no-store", "Connection: close"]
        client.write(["HTTP/1.1 #{status}", *headers, "", ""].join("\r\n"), body)
      end
    end
  end
end
