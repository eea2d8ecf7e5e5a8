# frozen_string_literal: true

require_relative "../runtime/background_thread"
require_relative "../runtime/clock"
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

      def initialize(sink, log, priority)
        @sink = sink
        @log = log
        @name = sink.is_a?(BuiltInSink) ? sink.to_s : "on_flush"
        @failed = @dropped = 0
        @queue = Queue.new
        @priority = priority
        @thread = new_thread
      end

      # How many periods the sink has failed on, or had no room for.
      def lost = @failed + @dropped

      def push(shared)
        if @queue.size >= BACKLOG && (oldest = @queue.pop(timeout: 0))
          oldest.done
          @dropped += 1
          @log.warn("#{@name} is #{BACKLOG} periods behind, so the oldest is dropped")
        end
        @queue << shared
        @thread = new_thread unless @thread.alive?
      rescue ClosedQueueError
        @log.warn("a period came after the stop, and is lost")
      end

      # Waits for the sink until +deadline+, and then leaves it to itself.
      def finish(deadline)
        @queue.close
        return if @thread == Thread.current || emptied_by?(deadline)

        @log.warn("#{@name} hasn't finished, with #{@queue.size} more periods waiting; " \
                  "going on without it")
      end

      private

      # The thread may have been killed, and not have known it yet when the last period came.
      def emptied_by?(deadline)
        while @thread.join([deadline - Clock.seconds, 0].max)
          return true if @queue.empty?

          @thread = new_thread
        end
        false
      end

      def new_thread = BackgroundThread.quiet("sink", priority: @priority) { serve }

      def serve
        while (shared = @queue.pop)
          call_sink(shared)
        end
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
