# frozen_string_literal: true

require_relative "table"

module Bench
  # How much longer work takes while it is profiled.
  class CostTable < Table
    # The worker's name for the work, its description, and the most that our wall ratio may be.
    # The rows with no target show what the others' cost is made of.
    ROWS = [
      ["control", "the libraries with no profiler, as a control", nil],
      ["compute", "pure Ruby computation", 1.03],
      ["libraries", "RDoc's Markdown parser and REXML", 1.04],
      ["safepoint", "the same, with no signals: `sampling: :safepoint`", nil],
      ["pipe", "1-byte pipe writes and reads", 1.15],
      ["mutex", "4 threads that do the same under one Mutex", nil],
      ["async", "100 async tasks, in pairs that talk over pipes", nil],
      ["parked", "one busy thread and 200 parked ones", 1.05],
      ["cpu", "the libraries, CPU mode", 1.05],
      ["native", "the libraries, with `native: true` at 1 ms", 1.10],
      ["allocations", "the libraries, with `allocation_interval: 200`", 1.15],
      ["hook", "the libraries, with the allocation hook on but next to no samples", nil],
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
        estimates = ratios.transform_values do |passes|
          passes.flatten(1).transpose.map { estimate(_1) }
        end
        outcome = target ? verdict(target, met?(target, estimates)) : ""
        yield [description, *estimates.values.map { cell(*_1) }, outcome]
      end
    end

    def met?(target, estimates)
      wall, cpu = estimates.fetch(OURS).map { |ratio, error| ratio - error }
      wall <= target && cpu <= (estimates.dig("vernier", 1, 0) || cpu)
    end

    def cell(wall = nil, cpu = nil)
      wall ? "#{with_error(*wall)} (#{format("%.2f", cpu.first)})" : "–"
    end
  end
end
