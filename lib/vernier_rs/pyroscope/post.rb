# frozen_string_literal: true

require_relative "../runtime/background_thread"
require_relative "../runtime/clock"

module VernierRs
  class Pyroscope
    # One HTTP request, made on a thread of its own so that the caller can give it up at any step.
    # Net::HTTP's own limit on connecting would leave Timeout's thread in the program.
    class Post
      # The seconds that DNS, TCP and TLS may take together.
      OPEN_TIMEOUT = 5
      TIMEOUTS = { open_timeout: nil, write_timeout: 10, read_timeout: 10 }.freeze

      # The seconds that connecting took. Nil until then.
      attr_reader :connected_after

      # The block's value, or the exception that ended the request.
      attr_reader :outcome

      # +server+ is the host and the port. The block gets the response.
      def initialize(server, use_ssl, path, headers, body, &)
        @began = Clock.seconds
        @connected_after = @sent_at = @outcome = nil
        request = Net::HTTP::Post.new(path, headers)
        request.content_length = body.bytesize
        request.body_stream = @unsent = StringIO.new(body)
        @thread = BackgroundThread.quiet("push") do
          @outcome = perform(server, use_ssl, request, &)
        end
      end

      def seconds = Clock.seconds - @began

      def sent? = @unsent.eof?

      # How long ago #wait found that the whole body had been sent, or zero.
      def seconds_since_sent = @sent_at ? Clock.seconds - @sent_at : 0

      # Waits for at most +step+ seconds. True if the request is over.
      def wait(step)
        return true if @thread.join(step)

        @sent_at ||= Clock.seconds if sent?
        return false if @connected_after || seconds < OPEN_TIMEOUT

        @outcome = Net::OpenTimeout.new("no connection in #{OPEN_TIMEOUT} s")
        true
      end

      def cancel = @thread.kill

      private

      def perform(server, use_ssl, request)
        Net::HTTP.start(*server, use_ssl:, **TIMEOUTS) do |http|
          @connected_after = seconds
          http.request(request) { |response| return yield(response) }
        end
      rescue Exception => e # rubocop:disable Lint/RescueException
        e
      end
    end
    private_constant :Post
  end
end
