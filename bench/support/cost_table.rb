# frozen_string_literal: true

require_relative "table"

module Bench
  # How much longer work takes while it is profiled.
  class CostTable < Table
    # The worker's name for the work, its description, and the most that our wall ratio may be.
    ROWS = [
      ["compute", "pure Ruby computation", 1.03],
      ["libraries", "RDoc's Markdown parser and REXML", 1.04],
      ["pipe", "1-byte pipe writes and reads", 1.15],
      ["parked", "one busy thread and 200 parked ones", 1.05],
      ["cpu", "the libraries, CPU mode", 1.05],
      ["native", "the libraries, with `native: true` at 1 ms", 1.10],
      ["allocations", "the libraries, with `allocation_interval: 200`", 1.15],
      ["retained", "the libraries, retained mode", 3.5],
      ["sampled_heap", "the libraries, retained mode with `sample_rate: 0.01`", 1.25]
    ].freeze

    private

    def title = "Cost: wall time (and process CPU time) as a ratio to an unprofiled run"

    def profilers = @profilers ||= with_peers("vernier", "stackprof")

    def headings = ["Work", *profilers, "Target"]

    def each_row
      chosen(ROWS).each do |name, description, target|
        ratios = alternate(profilers) { |profiler| work("cost", profiler, name) }
        medians = ratios.transform_values { |passes| passes.flatten(1).transpose.map { median(_1) } }
        wall, cpu = medians.fetch(OURS)
        met = wall <= target && cpu <= (medians.dig("vernier", 1) || cpu)
        yield [description, *medians.values.map { cell(_1) }, verdict(target, met)]
      end
    end

    def cell(ratios) = ratios.empty? ? "has none" : format("%.3f (%.3f)", *ratios)
  end
end
