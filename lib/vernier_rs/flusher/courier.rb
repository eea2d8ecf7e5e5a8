# frozen_string_literal: true

require_relative "../background"

module VernierRs
  class Flusher
    # Takes results to one sink, on a thread of its own, so that a sink that hangs holds up nothing
    # else.
    class Courier
      BACKLOG = 8

      # A result, and a ticket for each sink that may still read it.
      Parcel = Struct.new(:result, :tickets) do
        def done = tickets.pop && tickets.empty? && result.__send__(:release)
      end

      # How many periods the sink has failed on, or had no room for.
      def lost = @failed + @dropped

      def initialize(sink, log, priority)
        @sink = sink
        @log = log
        @is_ours = sink.respond_to?(:keeps_no_result?, true)
        @name = @is_ours ? sink.to_s : "on_flush"
        @failed = @dropped = 0
        @queue = Queue.new
        @priority = priority
        @thread = new_thread
      end

      def deliver(parcel)
        if @queue.size >= BACKLOG && (oldest = @queue.pop(timeout: 0))
          oldest.done
          @dropped += 1
          @log.warn("#{@name} is #{BACKLOG} periods behind, so the oldest is dropped")
        end
        @queue << parcel
        @thread = new_thread unless @thread.alive?
      rescue ClosedQueueError
        @log.warn("a period came after the stop, and is lost")
      end

      # Waits for the sink until +deadline+, and then leaves it to itself.
      def finish(deadline, hurry)
        @thread.thread_variable_set(:vernier_rs_hurry, hurry)
        @queue.close
        return if @thread == Thread.current || emptied_by?(deadline)

        @log.warn("#{@name} hasn't finished, with #{@queue.size} more periods waiting; " \
                  "going on without it")
      end

      private

      # The thread may have been killed, and not have known it yet when the last period came.
      def emptied_by?(deadline)
        while @thread.join([deadline - Background.clock, 0].max)
          return true if @queue.empty?

          @thread = new_thread
        end
      end

      def new_thread = Background.thread("sink", priority: @priority) { serve }

      def serve
        while (parcel = @queue.pop)
          hand_over(parcel)
        end
      end

      # The program's own sink may keep the result.
      def hand_over(parcel)
        failure = "#{@name} failed, and a period is lost"
        @failed += 1 unless @log.attempt(failure) { @sink.call(parcel.result) }
        parcel.done if @is_ours
      end
    end
    private_constant :Courier
  end
end
