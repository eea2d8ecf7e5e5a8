# frozen_string_literal: true

require_relative "table"

module Bench
  # What it costs to leave the profiler on.
  class FlushingTable < Table
    ROWS = [["none libraries", "none, as a control"],
            ["time libraries", "wall mode at 10 ms", 1.01],
            ["heap libraries", "the same, and a 1% heap sample", 1.2],
            ["time libraries_briefly", "wall mode at 10 ms, on short jobs"],
            ["heap libraries_briefly", "the same, and a 1% heap sample"]].freeze

    # Two forks of one process can differ by more than the target allows, so it takes many pairs to
    # tell.
    PROCESSES_A_PASS = 10

    private

    def title = "The libraries in 16 threads, with a flush every 10 s"

    def headings
      ["Collectors", "Wall ratio", "Target", "Costliest time flush", "Costliest heap flush",
       "Target"]
    end

    def each_row
      chosen(ROWS).each do |name, description, target|
        runs = Array.new(PROCESSES_A_PASS * passes) { work("flushing", *name.split) }
        ratios, *flushes = runs.transpose
        ratio = format("%<mean>.3f ± %<error>.3f",
                       mean: mean(ratios), error: standard_error(ratios))
        next yield [description, ratio, "", "", "", ""] unless target

        yield [description, ratio, verdict(target, mean(ratios) <= target), *costliest(flushes)]
      end
    end

    def costliest(flushes)
      costs = flushes.map { |seconds| seconds.compact.max }
      cells = costs.map { |cost| cost ? format("%.1f ms", cost * 1000) : "–" }
      [*cells, verdict("5 ms", costs.compact.max < 0.005)]
    end

    def mean(values) = values.sum / values.size

    def standard_error(values)
      Math.sqrt(values.sum { (_1 - mean(values))**2 } / (values.size - 1) / values.size)
    end
  end
end
