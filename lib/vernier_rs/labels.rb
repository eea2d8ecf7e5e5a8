# frozen_string_literal: true

module VernierRs
  # Keeps each thread's labels where the sampler can find them.
  #
  # They live in fiber storage, which new fibers and threads inherit. Only a fiber itself can read
  # that, so there is a copy in a fiber-local variable for a profile that starts in another thread.
  module Labels
    KEY = :vernier_rs_labels
    MAIN = Ractor.main
    LOCAL = Thread.instance_method(:[])

    @used = false
    @follower = TracePoint.new(:thread_begin, :fiber_switch) { follow }

    class << self
      def set(labels)
        Fiber[KEY] = labels
        copy(labels)
        return unless Ractor.current == MAIN

        @used ||= true
        announce(Thread.current, labels) if Native.sampling?
      end

      def symbolize(labels) = labels.transform_keys { |name| name.is_a?(String) ? name.scrub.to_sym : name }

      # Tells a sampler that has just started of every thread's labels.
      def introduce
        return unless @used

        Thread.list.each { |thread| LOCAL.bind_call(thread, KEY)&.then { |labels| announce(thread, labels) } }
        announce(Thread.current, Fiber[KEY])
      end

      # Call when the sampler may have stopped.
      def rest = Native.sampling? || @follower.disable

      private

      def copy(labels) = Thread.current.frozen? ? labels : Thread.current[KEY] = labels

      def announce(thread, labels)
        @follower.enable unless @follower.enabled?
        Native.label_thread(thread, labels)
      end

      def follow = Native.sampling? ? Native.label_thread(Thread.current, copy(Fiber[KEY])) : rest
    end
  end
  private_constant :Labels
end
