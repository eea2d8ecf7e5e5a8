# frozen_string_literal: true

require_relative "table"

module Bench
  # What the heap tracker holds for each object, and how long a snapshot holds the program up.
  class HeapTable < Table
    TARGET = 48

    private

    def title
      "Tracking every object: memory, and the longest that a snapshot keeps another thread waiting"
    end

    def headings = ["Live objects", "Bytes each", "Pause", "Pause with `gc: false`", "Target"]

    def each_row
      [100_000, 1_000_000].each do |count|
        runs = alternate([OURS]) { work("heap", count) }.fetch(OURS)
        bytes, *pauses = runs.transpose.map { median(_1) }
        yield [count, format("%.1f", bytes), *pauses.map { format("%.0f ms", _1 * 1e3) },
               verdict("#{TARGET} bytes", bytes <= TARGET)]
      end
    end
  end
end
