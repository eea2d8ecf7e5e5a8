# frozen_string_literal: true

require_relative "table"

module Bench
  # Holds the findings' advice on threads against what a Puma worker really does.
  class ThreadsTable < Table
    MIXES = [["cpu", "no added IO", 0], ["io", "20 ms of IO a request", 20]].freeze
    THREADS = [1, 2, 3, 5, 8].freeze

    private

    def title = "One Puma worker of the shop, under 8 clients"

    def ruby = [File.expand_path("../../bin/shop", __dir__), "ruby"]

    def headings
      ["Mix", "Threads", "A second", "p99 in the worker", "p99 at the client",
       "Advice"]
    end

    def each_row
      chosen(MIXES).each do |_, mix, io|
        runs = alternate(THREADS) { |threads| work("threads", threads, io) }
        runs.each do |threads, passes|
          rates, *times, advice = passes.transpose
          p99s = times.map { "#{(1000 * median(_1)).round} ms" }
          yield [mix, threads, median(rates).round, *p99s, advice.map { _1 || "none" }.uniq * ", "]
        end
      end
    end
  end
end
