# frozen_string_literal: true

require_relative "sink_worker"

module VernierRs
  class Flusher
    # Reads a collector's periods, numbers them, and gives each to every sink. One per process.
    class Dispatch
      def initialize(collector, sinks, log, priority)
        @collector = collector
        @log = log
        @workers = sinks.map { |sink| SinkWorker.new(sink, log, priority) }
        @index = -1
        @held = []
        @is_failing = false
      end

      # With +stop+, the period ends the collector.
      def deliver_period(stop: false)
        deliver_held
        read(stop:) { |result| deliver(result) }
      end

      # In a pause, holds back what was recorded before. Periods with no samples are dropped.
      def hold_period
        read(stop: false) do |result|
          is_from_before = @held.empty? || result.total_samples.positive?
          is_kept = is_from_before && result.meta[:mode] != :retained
          is_kept ? @held << result : Native.release(result)
        end
      end

      def deliver_held = @held.slice!(0..).each { |result| deliver(result) }

      def limit_patience = @workers.each { |worker| worker.patience.limit }

      # Waits for the sinks, which then go on as before #limit_patience.
      def catch_up(deadline) = @workers.each { |worker| worker.catch_up(deadline) }

      def finish(deadline) = @workers.each { |worker| worker.finish(deadline) }

      private

      def recording? = (@collector.state in :running | :paused)

      def read(stop:)
        @log.attempt("a flush failed") do
          result = even_incomplete(stop) if recording?
          yield result if result
        end
      end

      # Of several periods in a row that fail, only the first is logged.
      def even_incomplete(stop)
        result = stop ? Clock.timing_flush { @collector.stop } : @collector.flush
        @is_failing = false
        result
      rescue Error => e
        @log.warn(e.message) if !@is_failing && (e.result || stop || recording?)
        @is_failing = true
        e.result
      end

      def deliver(result)
        @index += 1
        lost = @workers.map(&:lost).max
        result.meta[:flush] = { **result.meta[:flush].to_h, index: @index, lost: }
        shared = SinkWorker::SharedResult.new(result, @workers.size)
        @workers.each { |worker| worker.push(shared) }
      end
    end
    private_constant :Dispatch
  end
end
