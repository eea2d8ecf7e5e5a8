# frozen_string_literal: true

require_relative "../middleware/queue_time"

module VernierRs
  class Middleware
    module Integrations
      # What one Puma server's pool says of its backlog, and of the time with no free thread.
      class Puma
        QUEUED_AT = "vernier_rs.queued_at"
        # With a thread to spare and no more than these nanoseconds of waiting, there is no backlog.
        LEAST_WAIT = 10_000_000

        # Notes when a request joins the pool's queue, which a Unix socket can't tell.
        module ThreadPool
          def <<(work)
            work.env[QUEUED_AT] = Clock.nanoseconds if work.is_a?(::Puma::Client) && work.env
            super
          end
        end

        # Before Puma 7, requests wait unseen in the kernel, and the pool's queue says too little.
        def self.install
          return unless defined?(::Puma::Server) && defined?(::Puma::ThreadPool)

          pool = ::Puma::ThreadPool
          pool.prepend(ThreadPool) unless pool.method_defined?(:wait_until_not_full)
        end

        # Nil unless Puma runs the calling thread. A forked worker has a server of its own.
        def self.current
          server = ::Puma::Server.current if defined?(::Puma::Server.current)
          return unless server

          known = @current
          known&.server.equal?(server) ? known : @current = new(server)
        end

        attr_reader :server

        def initialize(server)
          @server = server
          @full_since = nil
          @counted_until = Clock.nanoseconds
        end

        # The pool is full from when its last free thread takes a request, or from when that request
        # began to wait, until any request ends.
        def began(exchange)
          now = Clock.nanoseconds
          exchange.queued ||= exchange.env[QUEUED_AT]&.then { (now - _1) / 1e9 }
          waited = (exchange.queued.to_f * 1e9).round
          @full_since ||= [now - waited, @counted_until].max if full?
          is_crowded = @full_since || waited > LEAST_WAIT
          exchange.backlog = is_crowded ? backlog : 0
        end

        def ended(exchange)
          since = @full_since
          @full_since = nil
          @counted_until = Clock.nanoseconds
          exchange.all_busy = @counted_until - since if since
        end

        private

        def full? = server.pool_capacity&.<=(0)

        # A cluster's workers share the connections that none has accepted.
        def backlog = server.backlog + server.binder.ios.sum { QueueTime.unaccepted(_1) }
      end
    end
    private_constant :Integrations
  end
end
