# frozen_string_literal: true

module VernierRs
  module Hooks
    # <tt>hooks: :memory_usage</tt> adds a track of the process's resident memory.
    class MemoryUsage
      def initialize(collector)
        @collector = collector
        @tracker = MemoryTracker.new
      end

      def enable = @tracker.start

      def disable = @tracker.stop

      # The viewer wants each count as a change from the last.
      def firefox_counters
        forget_old_readings
        times, sizes = @tracker.results
        changes = sizes.zip([0, *sizes]).map { |size, before| size - before }
        { name: "memory", category: "Memory", description: "Resident memory, in bytes",
          samples: { time: times.map { |time| time / 1e6 }, count: changes, length: times.size } }
      end

      private

      def forget_old_readings
        time = Native.counters_start(@collector) if @collector.is_a?(Collector)
        Native.forget_readings(@tracker, time) if time
      end
    end
  end
end
