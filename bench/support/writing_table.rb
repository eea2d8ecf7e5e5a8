# frozen_string_literal: true

require_relative "table"

module Bench
  # What it takes to stop and write a profile, and how that grows with its length.
  class WritingTable < Table
    SECONDS = 3

    private

    def title
      "Stop and write gzipped, after 8 busy and IO threads: " \
        "time, and growth of peak RSS since the start"
    end

    def profilers = @profilers ||= with_peers("vernier")

    def headings = ["Length", *profilers, "Target"]

    def each_row
      short = measure(profilers, SECONDS)
      outcome = against_vernier(*short.values_at(OURS, "vernier"))
      yield ["#{SECONDS} s", *short.values.map { cell(_1) }, outcome]
      yield long_row(short.fetch(OURS))
    end

    def against_vernier(ours, peer)
      if peer
        verdict("a fifth, and half:", ours[0] <= peer[0] / 5 && ours[1] <= peer[1] / 2)
      else
        "needs Vernier"
      end
    end

    def long_row(short)
      long = measure([OURS], SECONDS * 10).fetch(OURS)
      growth = long.zip(short).map { |after, before| after / before }
      ["#{SECONDS * 10} s", "#{cell(long)} #{format("(×%.1f, ×%.1f)", *growth)}",
       *profilers.drop(1).map { "" }, verdict("×10", growth.max <= 10)]
    end

    def measure(profilers, seconds)
      results = alternate(profilers) { |profiler| work("writing", profiler, seconds) }
      results.transform_values { |passes| passes.transpose.map { median(_1) } }
    end

    def cell((seconds, bytes)) = format("%.0f ms, %.1f MB", seconds * 1e3, bytes / 1e6)
  end
end
