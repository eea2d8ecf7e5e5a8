# frozen_string_literal: true

require_relative "sink_worker"

module VernierRs
  class Flusher
    # Reads a collector's periods, numbers them, and gives each to every sink. One per process.
    class Dispatch
      def initialize(collector, sinks, mail, log, priority)
        @collector = collector
        @mail = mail
        @log = log
        @make_workers = -> { sinks.map { |sink| SinkWorker.new(sink, log, priority) } }
        @workers = JobFork.expected? ? [] : @make_workers.call
        @index = -1
        @held = []
        @is_first = true
        @is_failing = false
      end

      # With +stop+, the period ends the collector.
      def deliver_period(is_last: false, stop: false)
        deliver_held
        read(stop:, is_last:) { |result| deliver(result, is_last:) }
      end

      # In a pause, holds back what was recorded before. Periods with no samples are dropped.
      def hold_period
        read(stop: false, is_last: false) do |result|
          is_from_before = @held.empty? || result.total_samples.positive?
          is_kept = is_from_before && !Options::OF_MEMORY.include?(result.meta[:mode])
          is_kept ? @held << result : Native.release(result)
        end
      end

      # Gives a job's last period to the parent, without the cost of stopping. False if it can't.
      def hand_over
        return false unless @held.empty? && @mail.parent_waiting?

        read(stop: false, is_last: true, is_bare: true) { |it| @held << it unless sent?(it, true) }
        @held.empty?
      end

      def deliver_held = @held.slice!(0..).each { |result| deliver(result) }

      def limit_patience = workers.each { |worker| worker.patience.limit }

      # Waits for the sinks, which then go on as before #limit_patience.
      def catch_up(deadline) = @workers.each { |worker| worker.catch_up(deadline) }

      def finish(deadline) = @workers.each { |worker| worker.finish(deadline) }

      private

      def recording? = (@collector.state in :running | :paused)

      def workers = @workers.empty? ? @workers = @make_workers.call : @workers

      def read(stop:, is_last:, is_bare: false)
        @log.attempt("a flush failed") do
          result = even_incomplete(stop, is_bare) if recording?
          yield @mail.add_to(result, is_last:) if result
        end
      end

      # Of several periods in a row that fail, only the first is logged.
      def even_incomplete(stop, is_bare)
        flush = is_bare ? :flush_without_schemas : :flush
        result = stop ? Clock.timing_flush { @collector.stop } : @collector.__send__(flush)
        @is_failing = false
        result
      rescue Error => e
        @log.warn(e.message) if !@is_failing && (e.result || stop || recording?)
        @is_failing = true
        e.result
      end

      def sent?(result, is_last)
        is_whole = is_last && @is_first
        @is_first = false
        @mail.sent?(result, is_whole:).tap { |is_sent| Native.release(result) if is_sent }
      end

      def deliver(result, is_last: false)
        return if sent?(result, is_last)

        @index += 1
        lost = workers.map(&:lost).max
        result.meta[:flush] = { **result.meta[:flush].to_h, index: @index, lost: }
        shared = SinkWorker::SharedResult.new(result, @workers.size)
        @workers.each { |worker| worker.push(shared) }
      end
    end
    private_constant :Dispatch
  end
end
