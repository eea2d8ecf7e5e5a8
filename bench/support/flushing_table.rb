# frozen_string_literal: true

require_relative "table"

module Bench
  # What it costs to leave the profiler on.
  class FlushingTable < Table
    ROWS = [["none", "none, as a control"], ["time", "wall mode at 10 ms", 1.01],
            ["heap", "the same, and a 1% heap sample", 1.2]].freeze

    private

    def title = "The libraries in 16 threads, with a flush every 10 s"

    def headings = ["Collectors", "Wall ratio", "Target", "Costliest flush of the time profile", "Target"]

    def each_row
      chosen(ROWS).each do |name, description, target|
        ratios, costs = alternate([name]) { work("flushing", name) }.fetch(name).transpose
        next yield [description, format("%.3f", median(ratios)), "", "", ""] unless target

        yield [description, format("%.3f", median(ratios)), verdict(target, median(ratios) <= target),
               format("%.1f ms", costs.max * 1000), verdict("5 ms", costs.max < 0.005)]
      end
    end
  end
end
