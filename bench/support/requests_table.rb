# frozen_string_literal: true

require_relative "table"

module Bench
  # What a request's record costs to make, and to report.
  class RequestsTable < Table
    private

    def title = "Requests, while a profile runs (target: a record in under 5 µs)"

    def headings = ["Requests", "A record", "With its labels", "`view --requests`"]

    def each_row
      [100_000, 1_000_000].each do |count|
        record, whole, view = work("requests", count.to_s)
        yield [count, *[record, whole].map { format("%.1f µs", _1 * 1e6) }, format("%.2f s", view)]
      end
    end
  end
end
