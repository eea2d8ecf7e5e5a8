# frozen_string_literal: true

require_relative "../integrations/falcon"
require_relative "../runtime/vm_check"

module VernierRs
  class Middleware
    # How long a request waited before the application saw it.
    module QueueTime
      # Offsets in Linux's struct tcp_info. A listening socket has its queue's length in the first.
      TCPI_UNACKED = 24
      TCPI_LAST_DATA_RECV = 52
      HAS_TCP_INFO = VmCheck.capable?(:socket_queue_time)

      class << self
        # Nil if nothing says.
        def seconds(env) = since_header(env) || since_last_byte(env)

        # How many connections the server has yet to accept.
        def unaccepted(listener) = tcp_info(listener, TCPI_UNACKED) || 0

        private

        # A proxy may set the header before a slow client has sent the body.
        def since_header(env)
          header = env["HTTP_X_REQUEST_START"] || env["HTTP_X_QUEUE_START"] or return
          seconds = Request.queued_since(header.to_s.b[/\d{10,19}(?:\.\d{1,9})?/]) or return
          [seconds - (env["puma.request_body_wait"].to_f / 1000), 0].max
        end

        # The kernel's count covers its own queue of connections as well as the server's.
        def since_last_byte(env)
          socket = env["puma.socket"] || env["pitchfork.socket"] || env["unicorn.socket"] ||
                   Integrations::Falcon.socket(env)
          tcp_info(socket, TCPI_LAST_DATA_RECV)&.fdiv(1000)
        end

        def tcp_info(socket, offset)
          io = socket.to_io if HAS_TCP_INFO && socket.respond_to?(:to_io)
          return unless io.respond_to?(:getsockopt) && !io.is_a?(::UNIXSocket)

          io.getsockopt(::Socket::IPPROTO_TCP, ::Socket::TCP_INFO).data.unpack1("L", offset:)
        rescue IOError, SystemCallError, ArgumentError
          nil
        end
      end
    end
    private_constant :QueueTime
  end
end
