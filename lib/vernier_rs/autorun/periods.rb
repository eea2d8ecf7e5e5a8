# frozen_string_literal: true

require_relative "../flusher"

module VernierRs
  module Autorun
    # Where the periods go, with VERNIER_FLUSH_INTERVAL or VERNIER_PYROSCOPE_URL.
    class Periods
      def initialize(settings, files, spool)
        @interval = settings.flush_interval
        @pyroscope = settings.pyroscope
        return if @pyroscope && !settings.output?

        pattern, format =
          spool && !files.pattern? ? [spool.pattern, nil] : [files.pattern, files.format]
        @series = Series.new(pattern, format:, keep_bytes: settings.keep_bytes, option: :output,
                                      is_private: files.private?)
      end

      def flusher(collector)
        Flusher.new(collector, interval: @interval, pattern: @series, on_flush: @pyroscope)
      end

      def to_s
        sinks = [@series, @pyroscope].compact.join(", and ")
        "every #{@interval.to_s.delete_suffix(".0")} s: #{sinks}"
      end
    end
  end
end
