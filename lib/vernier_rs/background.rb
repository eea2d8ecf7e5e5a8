# frozen_string_literal: true

require_relative "labels"

module VernierRs
  # The gem's own Ruby threads.
  module Background
    # The extension knows them by this, and leaves their waits out of a profile.
    PREFIX = "vernier_rs "

    class << self
      # The thread has nothing of its creator's: neither labels, nor the mask of interrupts, with
      # which Ruby would wait for it at exit. An exception ends it quietly, and never reaches
      # whoever joins it.
      def thread(name, priority: nil, &work)
        thread = Native.masking { Thread.new { run(name, work) } }
        thread.name = "#{PREFIX}#{name}"
        thread.priority = priority || 0
        # Puma warns of any other thread that is there before it forks.
        thread.thread_variable_set(:fork_safe, true)
        thread
      end

      def current? = Thread.current.name&.start_with?(PREFIX)

      def clock = Process.clock_gettime(Process::CLOCK_MONOTONIC)

      private

      # The thread may run before its creator has named it.
      def run(name, work)
        Thread.current.name = "#{PREFIX}#{name}"
        Labels.set(nil) if Fiber[Labels::KEY]
        Thread.handle_interrupt(Object => :immediate) { work.call }
      rescue Exception # rubocop:disable Lint/RescueException
        nil
      end
    end

    # Calls its block every so many seconds, and skips the turns that it is too late for. If the
    # program kills the thread, it calls +if_killed+.
    class Clockwork
      def initialize(name, seconds, if_killed:, priority: nil, &turn)
        @stop = Queue.new
        pid = Process.pid
        @thread = Background.thread(name, priority:) do
          run(seconds, &turn)
        ensure
          if_killed.call if !@stop.closed? && Thread.main.alive? && pid == Process.pid
        end
      end

      # The turn that is under way, if any, is finished.
      def stop(wait:)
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
