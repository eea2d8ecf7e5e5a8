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
    PROCESSES_A_PASS = 4

    private

    def title = "The libraries in 16 threads, with a flush every 10 s"

    def headings = ["Collectors", "Wall ratio", "Target"]

    def each_row
      chosen(ROWS).each do |name, description, target|
        ratios = Array.new(PROCESSES_A_PASS * passes) { work("flushing", *name.split) }
        error = standard_error(ratios)
        outcome = target && verdict(target, mean(ratios) - error <= target)
        yield [description, with_error(mean(ratios), error), outcome]
      end
      chosen([["pause"]]).each { print_pauses }
    end

    def print_pauses
      pauses = Array.new(passes) { work("flush_pause") }.flatten(1).transpose
      %w[time heap].zip(pauses) do |kind, seconds|
        typical, longest = [median(seconds), seconds.max].map { (_1 * 1000).round(1) }
        puts "\nA #{kind} flush pauses the program for #{typical} ms, and at most #{longest} " \
             "(#{verdict("5 ms", longest < 5)})"
      end
    end

    def mean(values) = values.sum / values.size

    def standard_error(values)
      Math.sqrt(values.sum { (_1 - mean(values))**2 } / (values.size - 1) / values.size)
    end
  end
end
