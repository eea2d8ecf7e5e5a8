# frozen_string_literal: true

module VernierRs
  class Middleware
    # The Active Support hook for one request, which takes that request's events and no others.
    #
    # A request's fibers and threads inherit its mark, in fiber storage. So does a shared pool's
    # thread that the request happened to start, and that may serve others. Another thread's markers
    # are therefore held back, and kept only if that thread ends with the request.
    class OwnEvents
      MARK = :vernier_rs_request

      def initialize
        @threads = []
        @held = []
      end

      # Makes the hook, as a hook class would.
      def new(collector)
        @collector = collector
        Hooks::ActiveSupport.new(self) { Fiber[MARK].equal?(self) }
      end

      # Runs the block as a part of the request.
      def marked
        earlier = Fiber[MARK]
        @threads |= [Thread.current]
        Fiber[MARK] = self
        yield
      ensure
        Fiber[MARK] = earlier
      end

      def stack_table = @collector.stack_table

      def add_marker(**marker)
        if @threads.include?(Thread.current)
          @collector.add_marker(**marker)
        else
          @held << [Thread.current, marker]
        end
      end

      # Call just before the stop.
      def release
        @held.each do |thread, marker|
          @collector.add_marker(**marker, thread: thread.object_id) unless thread.alive?
        end
      end
    end
    private_constant :OwnEvents
  end
end
