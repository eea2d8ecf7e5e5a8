# frozen_string_literal: true

require_relative "table"

module Bench
  # How far a profile is from what a program measured of itself.
  class TruthTable < Table
    TARGET = 3
    ROWS = {
      "split" => "a plain 70/30 split",
      "periodic" => "work whose period equals the interval",
      "gc" => "time in GC, charged to the stack that caused it",
      "c_call" => "a long C call that holds the GVL",
      "short_waits" => "thousands of waits shorter than the interval",
      "parked" => "a thread parked before the start"
    }.freeze

    private

    def title = "Truth: the largest error of any run, in percentage points"

    def profilers = @profilers ||= with_peers("vernier")

    def headings = ["Program", *profilers, "Target"]

    def each_row
      chosen(ROWS).each do |name, description|
        runs = alternate(profilers) { |profiler| work("truth", profiler, name) }
        errors = runs.transform_values(&:max)
        cells = errors.values.map { format("%.1f", _1) }
        yield [description, *cells, verdict(TARGET, errors.fetch(OURS) <= TARGET)]
      end
    end
  end
end
