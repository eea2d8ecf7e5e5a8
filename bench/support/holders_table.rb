# frozen_string_literal: true

require_relative "table"

module Bench
  # What a heap snapshot costs, beside ObjectSpace.dump_all.
  class HoldersTable < Table
    private

    def title = "Heap snapshots, beside ObjectSpace.dump_all to a file"

    def headings
      ["Live objects", "Pause", "Finished in", "`dump_all`", "Child's bytes an object", "Target"]
    end

    def each_row
      [1_000_000, 10_000_000].each do |count|
        runs = alternate([OURS]) { work("holders", count) }.fetch(OURS)
        pause, duration, dump, bytes = runs.transpose.map { median(_1) }
        is_met = pause < dump / 50 && duration <= dump && bytes < 100
        times = [duration, dump].map { format("%.2f s", _1) }
        yield [count, format("%.0f ms", pause * 1e3), *times, bytes.round,
               verdict("a fiftieth, no longer, 100 bytes:", is_met)]
      end
    end
  end
end
