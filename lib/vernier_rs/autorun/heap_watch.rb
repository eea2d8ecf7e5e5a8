# frozen_string_literal: true

module VernierRs
  module Autorun
    # Stands in for autorun's collector, and gives heap snapshots in place of profiles. In retained
    # mode a real one runs beside it, for the lines that allocated what is held.
    class HeapWatch
      def initialize(options)
        @metadata = options[:metadata]
        @tracker = Collector.new(:retained, options) if options[:mode].to_s == "retained"
      end

      def start = @tracker&.start || true

      def restart = @tracker&.restart || true

      def pause = @tracker&.pause

      def snapshot = VernierRs.heap_snapshot(metadata: @metadata)

      # Garbage would blur the account of RSS, and by now a pause does no harm.
      def stop
        GC.start
        snapshot
      ensure
        @tracker&.stop
      end
    end
  end
end
