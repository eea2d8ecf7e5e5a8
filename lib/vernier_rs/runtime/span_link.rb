# frozen_string_literal: true

require_relative "labels"

module VernierRs
  # The span of a distributed trace that a fiber works for. As with labels, the fibers and threads
  # that it starts inherit the link, and lose it when the span stops being current.
  class SpanLink
    KEY = :vernier_rs_span
    # A program that never leaves its spans would grow a chain of links for ever.
    MAX_DEPTH = 16

    class << self
      # The calling fiber's innermost link that is open.
      def current = Fiber[KEY]&.innermost_open

      # The ids are binary, and +span+ is nil if its samples need no link. The +token+ is the one
      # that #leave will get.
      def enter(trace, span, kind, token)
        set(new(trace, span, kind, token, current)) if Labels::MAIN == Ractor.current
      end

      # Closes the link that the calling fiber entered with that token, if there is one.
      def leave(token)
        link = Fiber[KEY]
        return unless link&.entered_with?(token)

        link.close
        set(link.innermost_open)
        report_all if link.spread? && Native.sampling?
      end

      def report_all
        Threads.all.each do |thread|
          Labels::LOCAL.bind_call(thread, KEY)&.then { |link| report(thread, link) }
        end
        report_switch
      end

      def report_switch = report_own(Fiber[KEY])

      private

      def set(link) = report_own(Fiber[KEY] = link)

      # A profile that starts in another thread reads the fiber-local copy.
      def report_own(link) = Native.keep_labels(KEY, link) && report(Thread.current, link)

      def report(thread, link)
        link = link&.innermost_open
        link&.seen_on(thread)
        Labels.trace_switches if link
        Native.link_thread(thread, link&.trace, link&.span)
      end
    end

    attr_reader :trace, :span, :kind, :depth

    def initialize(trace, span, kind, token, outer)
      @trace = trace
      @span = span
      @kind = kind
      @token = token
      @outer = (outer if outer && outer.depth < MAX_DEPTH)
      @depth = @outer ? @outer.depth + 1 : 0
      @fiber = Fiber.current
      @thread = Thread.current
      @has_spread = false
    end

    def entered_with?(token) = @token == token && @fiber.equal?(Fiber.current)

    def innermost_open = @fiber ? self : @outer&.innermost_open

    # A pool's thread may keep a closed link for ever, which must not keep a fiber alive.
    def close = @fiber = @thread = nil

    # Another thread that has the link must be told when it closes.
    def seen_on(thread)
      @has_spread = true unless thread.equal?(@thread)
      @outer&.seen_on(thread)
    end

    def spread? = @has_spread

    Labels.follower = self
  end
  private_constant :SpanLink
end
