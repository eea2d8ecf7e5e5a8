# frozen_string_literal: true

module VernierRs
  # Keeps each thread's labels where the sampler can find them.
  #
  # They live in fiber storage, which new fibers and threads inherit. Only a fiber itself can read
  # that, so there is a copy in a fiber-local variable for a profile that starts in another thread.
  #
  # What is kept is a chain, <tt>[innermost labels, the rest, length]</tt>, which only a profile
  # merges.
  module Labels
    KEY = :vernier_rs_labels
    MAIN = Ractor.main
    LOCAL = Thread.instance_method(:[])
    # Threads that each start the next would grow a chain for ever.
    LONGEST_CHAIN = 16

    @used = false
    @follower = TracePoint.new(:thread_begin, :fiber_switch) { follow }

    # These two, and with_labels, are outside <tt>class << self</tt> because Ruby finds constants
    # more slowly there.
    def self.link(labels, chain)
      return [labels, nil, 1] unless chain

      length = chain[2]
      length < LONGEST_CHAIN ? [labels, chain, length + 1] : [merged([labels, chain]), nil, 1]
    end

    def self.set(chain)
      Fiber[KEY] = chain
      return unless MAIN == Ractor.current

      @used = true
      announce(Thread.current, chain) if Native.keep_labels(KEY, chain)
    end

    class << self
      # Tells a sampler that has just started of every thread's labels.
      def introduce
        return unless @used

        Thread.list.each do |thread|
          LOCAL.bind_call(thread, KEY)&.then { |chain| announce(thread, chain) }
        end
        announce(Thread.current, Fiber[KEY])
      end

      # Call when the sampler may have stopped.
      def rest = Native.sampling? || @follower.disable

      private

      def merged(chain)
        labels, rest = chain
        if labels&.any?
          labels = labels.transform_keys { |name| name.is_a?(String) ? name.scrub.to_sym : name }
        end
        rest ? merged(rest).merge(labels) : labels
      end

      def announce(thread, chain)
        @follower.enable unless @follower.enabled?
        Native.label_thread(thread, merged(chain))
      end

      def follow
        if Native.keep_labels(KEY, Fiber[KEY])
          Native.label_thread(Thread.current, merged(Fiber[KEY]))
        else
          rest
        end
      end
    end
  end
  private_constant :Labels
end
