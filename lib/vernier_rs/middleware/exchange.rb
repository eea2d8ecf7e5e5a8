# frozen_string_literal: true

require_relative "body"
require_relative "route"

module VernierRs
  class Middleware
    # A Rack request and its response, up to the close of the body, when +on_finish+ is called.
    class Exchange < Request
      include Route

      START_HEADERS = %w[HTTP_X_REQUEST_START HTTP_X_QUEUE_START].freeze

      # The exchange that the calling fiber is in. One whose body was never closed ends here.
      def self.in_progress
        request = Request.current
        return unless request.is_a?(Exchange)

        request.finish if request.left_behind?
        request unless request.over?
      end

      def initialize(env)
        self.env = env
        read_request_line(env)
        super(nil, { method: verb, route: self }, env["HTTP_X_REQUEST_ID"])
      end

      def name = "#{verb} #{self}"

      # Call before the start.
      def label(name, value) = labels[name] = value

      def call(app)
        self.queued = queue_seconds if start
        response = app.call(env)
        self.status = response[0] if response.is_a?(Array)
        meter ? with_body(response) : response
      rescue Exception => e # rubocop:disable Lint/RescueException
        self.exception = e.class
        raise
      ensure
        finish unless answered_in
      end

      def left_behind? = answered_in.equal?(Fiber.current)

      # Runs the body's code, which may make requests of its own.
      def read_body(&)
        fiber = answered_in
        self.answered_in = nil
        within(&)
      ensure
        self.answered_in = fiber
      end

      # The framework has found the route's pattern.
      def routed(script_name, pattern)
        use_pattern(script_name, pattern)
        relabel
      end

      # Takes the id and the route from what the application has left in the environment.
      def settle
        self.id = env["action_dispatch.request_id"] || id
        self.status = nil unless status.is_a?(Integer) && status.between?(100, 999)
        relabel if settle_route
      end

      private

      def record
        settle
        self[:name] = name
        super
      end

      def release
        super
        on_finish&.call
        # Threads that the request started may keep the exchange alive.
        self.env = nil
      end

      def queue_seconds
        header = env[START_HEADERS[0]] || env[START_HEADERS[1]]
        Request.queued_since(header.to_s.b[/\d{10,19}(?:\.\d{1,9})?/])
      end

      # A server may treat a plain Array specially, and it has no work left to do. After a hijack it
      # may never close the body.
      def with_body(response)
        body = response[2] if response.is_a?(Array)
        return response if Body.plain?(body) || status == -1 || env["rack.hijack_io"]

        self.answered_in = Fiber.current
        [response[0], response[1], Body.new(body, self)]
      end

      def relabel
        meter&.note_renaming
        Labels.set(Fiber[Labels::KEY])
      end
    end
    private_constant :Exchange
  end
end
