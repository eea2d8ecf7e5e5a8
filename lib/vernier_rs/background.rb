# frozen_string_literal: true

require_relative "labels"

module VernierRs
  # The gem's own Ruby threads.
  module Background
    class << self
      # The block must rescue its errors. The thread has nothing of its creator's: neither labels, nor
      # the mask of interrupts, with which Ruby would wait for it at exit.
      def thread(name, priority: nil)
        thread = Thread.new do
          Labels.set(nil) if Fiber[Labels::KEY]
          Thread.handle_interrupt(Object => :immediate) { yield } # rubocop:disable Style/ExplicitBlockArgument
        end
        thread.name = "vernier_rs #{name}"
        thread.priority = priority || 0
        # Puma warns of any other thread that is there before it forks.
        thread.thread_variable_set(:fork_safe, true)
        thread
      end

      def clock = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    # Calls its block every so many seconds, and skips the turns that it is too late for.
    class Clockwork
      def initialize(name, seconds, priority: nil, &turn)
        @stop = Queue.new
        @thread = Background.thread(name, priority:) { run(seconds, &turn) }
      end

      # The turn that is under way, if any, is finished.
      def stop(wait: true)
        @stop.close
        @thread.join if wait && @thread != Thread.current
      end

      private

      def run(seconds)
        due = Background.clock
        loop do
          now = Background.clock
          due += seconds * (((now - due) / seconds).floor.clamp(0..) + 1)
          @stop.pop(timeout: due - now)
          @stop.closed? ? break : yield
        end
      end
    end
  end
  private_constant :Background
end
