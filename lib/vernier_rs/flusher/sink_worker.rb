# frozen_string_literal: true

require_relative "../runtime/background_thread"
require_relative "../runtime/clock"
require_relative "../runtime/patience"
require_relative "../storage/built_in_sink"

module VernierRs
  class Flusher
    # Takes results to one sink on a thread of its own, so that a sink that hangs holds up no other.
    class SinkWorker
      BACKLOG = 8

      # A result that is freed when the last of its readers is done with it.
      class SharedResult
        attr_reader :result

        def initialize(result, readers)
          @result = result
          @countdown = (1..readers).to_a
        end

        # Array#pop is atomic, so just one caller gets the 1.
        def done
          Native.release(result) if @countdown.pop == 1
        end
      end

      attr_reader :patience

      def initialize(sink, log, priority)
        @sink = sink
        @log = log
        @name = sink.is_a?(BuiltInSink) ? sink.to_s : "on_flush"
        @failed = @dropped = 0
        @queue = Queue.new
        @priority = priority
        @patience = Patience.new
        @thread = new_thread
      end

      # How many periods the sink has failed on, or had no room for.
      def lost = @failed + @dropped

      def push(shared)
        if @queue.size >= BACKLOG && (oldest = @queue.pop(timeout: 0))
          drop(oldest)
          @log.warn("#{@name} is #{BACKLOG} periods behind, so the oldest is dropped")
        end
        @queue << shared
        replace_thread unless @thread.alive?
      rescue ClosedQueueError
        @log.warn("a period came after the stop, and is lost")
      end

      # Waits until the sink has had every period, or until +deadline+.
      def catch_up(deadline)
        until (@queue.empty? && @queue.num_waiting.positive?) || Clock.seconds > deadline
          break if @thread.join(0.005)
        end
        @patience.lift_limit
      end

      # Waits for the sink until +deadline+, and then leaves it to itself.
      def finish(deadline)
        @queue.close
        return if @thread == Thread.current || emptied_by?(deadline)

        @log.warn("#{@name} hasn't finished, with #{@queue.size} more periods waiting; " \
                  "going on without it")
      end

      private

      # The sink may have ended the thread, just after the last period came.
      def emptied_by?(deadline)
        while @thread.join([deadline - Clock.seconds, 0].max)
          return true if @queue.empty?

          replace_thread
        end
        false
      end

      # No thread can start after the at_exit blocks, so the caller does the last work itself.
      def replace_thread
        @thread = new_thread
      rescue ThreadError
        serve if @queue.closed?
      end

      def new_thread = BackgroundThread.quiet("sink", priority: @priority) { serve }

      def serve
        @patience.make_current
        while (shared = @queue.pop)
          @patience.run_out? && @sink.is_a?(BuiltInSink) ? drop(shared) : call_sink(shared)
        end
      end

      def drop(shared)
        shared.done
        @dropped += 1
      end

      # The program's own sink may keep the result.
      def call_sink(shared)
        succeeded = @log.attempt("#{@name} failed, and a period is lost") do
          @sink.call(shared.result)
        end
        @failed += 1 unless succeeded
        shared.done if @sink.is_a?(BuiltInSink)
      end
    end
    private_constant :SinkWorker
  end
end
