# frozen_string_literal: true

module VernierRs
  # Keeps each thread's labels where the sampler can find them.
  #
  # Labels live in fiber storage, which new fibers and threads inherit. Only a fiber itself can read
  # that, so there is a copy in a fiber-local variable for a profile that starts in another thread.
  #
  # What is kept is a chain, <tt>[innermost labels, the rest, length, innermost Request]</tt>, which
  # only a profile merges. A request empties its own labels as it ends.
  module Labels
    KEY = :vernier_rs_labels
    MAIN = Ractor.main
    LOCAL = Thread.instance_method(:[])
    # Threads that each start the next would grow a chain for ever.
    MAX_CHAIN = 16

    @used = false
    @follower = nil
    @trace = TracePoint.new(:thread_begin, :fiber_switch) { report_switch }

    # These, and with_labels, are outside <tt>class << self</tt> because Ruby finds constants
    # more slowly there.
    def self.link(labels, chain, request = nil)
      return [labels, nil, 1, request] unless chain

      length = chain[2]
      chain = [merged(chain), nil, length = 1, chain[3]] if length >= MAX_CHAIN
      [labels, chain, length + 1, request || chain[3]]
    end

    # Returns whether a sampler was told.
    def self.set(chain)
      Fiber[KEY] = chain
      return unless MAIN == Ractor.current

      @used = true
      return unless Native.keep_labels(KEY, chain)

      report(Thread.current, chain)
      true
    end

    # Runs the block with another fiber's chain.
    def self.under(chain)
      own = Fiber[KEY]
      return yield if own.equal?(chain)

      begin
        Native::Meter.attend(chain&.at(3)&.meter) if set(chain)
        yield
      ensure
        Native::Meter.attend(own&.at(3)&.meter) if set(own)
      end
    end

    class << self
      # Whatever else follows a fiber as labels do. It has +report_all+ and +report_switch+.
      attr_writer :follower

      # Call when a sampler must hear of each switch of fibers from now on.
      def trace_switches = @trace.enabled? || @trace.enable

      # Tells a sampler that has just started of every thread's labels, or after some have ended.
      def report_all
        return unless MAIN == Ractor.current && Native.sampling?

        @follower&.report_all
        return unless @used

        Threads.all.each do |thread|
          LOCAL.bind_call(thread, KEY)&.then { |chain| report(thread, chain) }
        end
        report(Thread.current, Fiber[KEY])
      end

      # The labels that a fiber has set itself, or had when a profile last saw it run.
      def of_fiber(fiber) = merged(Native.fiber_local(fiber, KEY))

      # Call when the sampler may have stopped.
      def stop_tracing_if_unused
        @trace.disable unless Native.sampling?
      end

      # A chain's labels, as one Hash.
      def merged(chain)
        labels, rest = chain
        if labels&.any?
          labels = labels.transform_keys { |name| name.is_a?(String) ? name.scrub.to_sym : name }
        end
        rest ? merged(rest).merge(labels) : labels
      end

      private

      def report(thread, chain)
        trace_switches
        chain&.at(3)&.seen_on(thread)
        Native.label_thread(thread, merged(chain))
      end

      def report_switch
        chain = Fiber[KEY]
        return stop_tracing_if_unused unless Native.keep_labels(KEY, chain)

        @follower&.report_switch
        request = chain&.at(3)
        request&.seen_on(Thread.current)
        Native.label_thread(Thread.current, merged(chain))
        Native::Meter.attend(request&.meter)
      end
    end
  end
  private_constant :Labels
end
