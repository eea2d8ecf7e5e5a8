# frozen_string_literal: true

require_relative "courier"

module VernierRs
  class Flusher
    # Reads a collector's periods, numbers them, and gives each to every sink. There is one for each
    # process.
    class Dispatch
      def initialize(collector, sinks, log, priority)
        @collector = collector
        @log = log
        @couriers = sinks.map { |sink| Courier.new(sink, log, priority) }
        @index = -1
        @held = []
      end

      # +method+ is the collector's.
      def pass_on(method)
        release_held
        read(method) { |result| deliver(result) }
      end

      # For a pause. Markers and counters would pile up, so they are dropped, and what came before
      # is kept.
      def hold_back
        read(:flush) do |result|
          is_from_before = result.meta[:mode] != :retained &&
                           (@held.empty? || result.total_samples.positive?)
          is_from_before ? @held << result : result.__send__(:release)
        end
      end

      def release_held = @held.slice!(0..).each { |result| deliver(result) }

      def finish(...) = @couriers.each { |courier| courier.finish(...) }

      private

      def read(method)
        @log.attempt("a flush failed") do
          result = even_incomplete(method) if @collector.__send__(:recording?)
          yield result if result
        end
      end

      def even_incomplete(method)
        @collector.__send__(method)
      rescue Error => e
        if e.message != @last_failure && (e.result || @collector.__send__(:recording?))
          @log.warn(e.message)
        end
        @last_failure = e.message
        e.result
      end

      def deliver(result)
        result.meta[:flush] =
          { **result.meta[:flush].to_h, index: @index += 1, lost: @couriers.map(&:lost).max }
        parcel = Courier::Parcel.new(result, @couriers.map { true })
        @couriers.each { |courier| courier.deliver(parcel) }
      end
    end
    private_constant :Dispatch
  end
end
