# frozen_string_literal: true

module VernierRs
  class Middleware
    # Stands in for the client, as Rack 3's stream. It hangs up after a time, since a body may never
    # end.
    class Sink
      TIMEOUT = 30

      # Reads a body of either kind. False if it had to be cut off.
      def self.drain(body)
        sink = new
        body.respond_to?(:each) ? body.each { |part| sink.write(part) } : sink.stream(body)
        !sink.timed_out?
      rescue IOError
        sink.timed_out? ? false : raise
      end

      def initialize
        @deadline = clock + TIMEOUT
        @done = Queue.new
      end

      # A body may hand the stream to a thread of its own, and is over when that closes it.
      def stream(body)
        threads = Thread.list
        body.call(self)
        helpers = Thread.list - threads
        @done.pop(timeout: 0.01) until closed? || timed_out? || helpers.none?(&:alive?)
      end

      def timed_out? = clock > @deadline

      def write(*parts)
        raise IOError, "the profiler has stopped reading" if timed_out?

        parts.sum { |part| part.to_s.bytesize }
      end

      def <<(part) = tap { write(part) }

      def read(length = nil, _buffer = nil) = (String.new unless length&.positive?)

      def flush = self

      def close_read = nil

      def close = @done.close && nil
      alias close_write close

      def closed? = @done.closed?

      private

      def clock = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
    private_constant :Sink
  end
end
