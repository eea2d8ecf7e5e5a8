# frozen_string_literal: true

require_relative "table"

module Bench
  # Whether memory stays level. The rows run at once, since none of them is timed.
  class EnduranceTable < Table
    ROWS = [["none", "no profiler"], ["on_flush", "wall mode, to `on_flush` every second"],
            ["files", "wall mode and a 1% heap sample, to files every second"],
            ["window", "`window: 4`"]].freeze

    private

    def minutes = Integer(ENV.fetch("MINUTES", 15))

    def title = "The most that RSS grew after the first of #{minutes} minutes"

    def headings = %w[Set-up Growth Target]

    def each_row
      runs = chosen(ROWS).map do |name, text|
        [name, text, Thread.new { work("endurance", name, minutes).max / 1e6 }]
      end
      runs.each do |name, text, run|
        outcome = name == "none" ? "" : verdict("10 MB", run.value <= 10)
        yield [text, format("%.1f MB", run.value), outcome]
      end
    end
  end
end
