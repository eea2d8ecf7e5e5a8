# frozen_string_literal: true

require_relative "table"

module Bench
  # What it costs to listen, and to be watched by +top+.
  class ListeningTable < Table
    PROCESSES_A_PASS = 4

    # Each one's name, its description, and the row that it may cost no more than.
    ROWS = [
      ["control", "none, as a control"],
      ["listening", "`vernier_rs/listen`", "control"],
      ["time", "wall mode at 10 ms"],
      ["top", "listening, with `top` attached", "time"]
    ].freeze

    private

    def title = "Listening: RDoc's Markdown parser and REXML, as requests"

    def headings = ["Set-up", "Wall ratio", "Target"]

    def each_row
      runs = Array.new(PROCESSES_A_PASS * passes) { work("listening", *ROWS.map(&:first)) }
      ROWS.each do |name, description, bound|
        excess, error = estimate(runs.map { _1[name] - _1[bound] }) if bound
        yield [description, with_error(*estimate(runs.map { _1[name] })),
               bound ? verdict("#{bound} (#{with_error(excess, error)})", excess <= error) : ""]
      end
    end
  end
end
