# frozen_string_literal: true

require_relative "body"
require_relative "route"

module VernierRs
  class Middleware
    # A Rack request and its response, up to the close of the body.
    class Exchange < Request
      START_HEADERS = %w[HTTP_X_REQUEST_START HTTP_X_QUEUE_START].freeze

      attr_reader :env, :route

      # Called as it ends.
      attr_writer :on_finish

      # The one that the calling fiber is in. A body that nobody closed has left its own behind.
      def self.in_progress
        request = Request.current
        return unless request.is_a?(Exchange)

        request.finish if request.left_behind?
        request unless request.over?
      end

      def initialize(env)
        @env = env
        @route = Route.new(env)
        @on_finish = @answered_in = nil
        super(nil, { method: @route.verb, route: @route }, env["HTTP_X_REQUEST_ID"])
      end

      def name = "#{@route.verb} #{@route}"

      # Call before the start.
      def label(name, value) = @labels[name] = value

      def call(app)
        @queued = queue_seconds if start
        response = app.call(@env)
        @status = response[0] if response.is_a?(Array)
        @meter ? with_body(response) : response
      rescue Exception => e # rubocop:disable Lint/RescueException
        @exception = e.class
        raise
      ensure
        finish unless @answered_in
      end

      def left_behind? = @answered_in.equal?(Fiber.current)

      # Runs the body's code, which may make requests of its own.
      def read_body(&)
        answered_in = @answered_in
        @answered_in = nil
        within(&)
      ensure
        @answered_in = answered_in
      end

      # The framework has found the route's pattern.
      def routed(script_name, pattern)
        @route.use_pattern(script_name, pattern)
        relabel
      end

      # Takes the id and the route from what the application has left in the environment.
      def settle
        @id = @env["action_dispatch.request_id"] || @id
        @status = nil unless @status.is_a?(Integer) && @status.between?(100, 999)
        relabel if @route.settle(@status)
      end

      private

      def record
        settle
        super
      end

      def release
        super
        @on_finish&.call
        @route.release
        @env = nil
      end

      def queue_seconds
        header = @env[START_HEADERS[0]] || @env[START_HEADERS[1]]
        Request.queued_since(header.to_s.b[/\d{10,19}(?:\.\d{1,9})?/])
      end

      # A server may treat a plain Array specially, and it has no work left to do. After a hijack it
      # may never close the body.
      def with_body(response)
        body = response[2] if response.is_a?(Array)
        return response if Body.plain?(body) || @status == -1 || @env["rack.hijack_io"]

        @answered_in = Fiber.current
        [response[0], response[1], Body.new(body, self)]
      end

      def relabel
        @meter&.note_renaming
        Labels.set(Fiber[Labels::KEY])
      end
    end
    private_constant :Exchange
  end
end
