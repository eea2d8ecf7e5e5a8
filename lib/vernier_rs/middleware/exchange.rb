# frozen_string_literal: true

require_relative "../integrations/puma"
require_relative "body"
require_relative "content_format"
require_relative "queue_time"
require_relative "route"

module VernierRs
  class Middleware
    # A Rack request and its response, up to the close of the body, when +on_finish+ is called.
    class Exchange < Request
      include Route

      # Where frameworks leave an exception that they answered with a server error.
      FAILURES = %w[sinatra.error grape.exception rack.exception].freeze

      # The exchange that the calling fiber is in. One whose body was never closed ends here.
      def self.in_progress
        request = Request.current
        return unless request.is_a?(Exchange)

        request.finish if request.left_behind?
        request unless request.over?
      end

      def self.innermost
        request = Request.current
        request = request.parent until request.nil? || request.is_a?(Exchange)
        request unless request&.over?
      end

      # The exchange that a router's match against +env+ would name, if any.
      def self.routed_by(env)
        exchange = innermost
        exchange if exchange&.may_be_routed_by?(env)
      end

      def initialize(env)
        super(nil, { method: nil, route: self }, env["HTTP_X_REQUEST_ID"])
        self.env = env
        begin_route
      end

      def name = self[:name]&.dup || "#{verb} #{self}"

      # The route is the name without its method.
      def rename(name)
        first, rest = name.b.split(/ /, 2)
        self.route = (rest if VERBS.key?(first)) || name
        self.has_pattern = true
        read_verb(env)
        super
      end

      # Call before the start.
      def label(name, value) = labels[name] = value

      def call(app)
        note_queue if start
        response = app.call(env)
        self.status = response[0] if response.is_a?(Array)
        return response unless meter && response.is_a?(Array)

        self.format ||= ContentFormat.of_headers(response[1])
        with_body(response)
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

      # Takes the id and the route from what the application has left in the environment.
      def settle
        self.id = env["action_dispatch.request_id"] || id
        self.status = nil unless status.is_a?(Integer) && status.between?(100, 999)
        self.exception ||= rendered_exception
        relabel if settle_route
        self.format = nameless? ? nil : format || ContentFormat.of_path(path)
      end

      def settle_so_far
        self.id = env["action_dispatch.request_id"] || id
        self[:name] = name
        super
      end

      private

      def record
        settle
        pool&.ended(self)
        self[:name] = name
        super
      end

      def release
        super
        on_finish&.call
        # Threads that the request started may keep the exchange alive.
        self.env = nil
      end

      # A request that the application makes of itself has waited in no queue.
      def note_queue
        return if parent.is_a?(Exchange)

        self.queued = QueueTime.seconds(env)
        self.pool = Integrations::Puma.current
        pool&.began(self)
      end

      def rendered_exception
        error = env["action_dispatch.exception"]
        error ||= env.values_at(*FAILURES).compact.first if status && status >= 500
        error.class if error.is_a?(Exception)
      end

      # A server may treat a plain Array specially, and it has no work left to do. After a hijack it
      # may never close the body.
      def with_body(response)
        body = response[2]
        return response if Body.plain?(body) || status == -1 || env["rack.hijack_io"]

        self.answered_in = Fiber.current
        [response[0], response[1], Body.new(body, self)]
      end
    end
    private_constant :Exchange
  end
end
