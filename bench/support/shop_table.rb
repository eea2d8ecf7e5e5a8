# frozen_string_literal: true

require_relative "table"

module Bench
  # What profiling costs the Rails example: on Puma under load, and on Sidekiq.
  class ShopTable < Table
    TARGETS = { 0 => nil, 500 => 0.96, 10_000 => 0.99 }.freeze

    private

    def title
      "The shop: throughput as a ratio to an unprofiled run " \
        "(and p99 latency, unprofiled → profiled)"
    end

    def ruby = [File.expand_path("../../bin/shop", __dir__), "ruby"]

    def profilers = @profilers ||= with_peers("vernier")

    def headings = ["Server", "Interval", "Unprofiled, a second", *profilers, "Target"]

    def each_row(&)
      servers = [["yjit", "Puma, YJIT", 1], ["interpreter", "Puma, no YJIT", 0]]
      chosen(servers).each do |_, server, yjit|
        passes = alternate(profilers) { |profiler| work("shop", profiler, yjit, *TARGETS.keys) }
        TARGETS.each_with_index do |row, index|
          yield puma_row(server, *row, passes.values.map { _1.transpose[index] })
        end
      end
      chosen([["sidekiq"]]).each { sidekiq_row.then(&) }
    end

    def puma_row(server, interval, target, passes)
      figures = passes.map { summarize(_1) }
      cells = figures.map do |ratio, _, *p99|
        "#{with_error(*ratio)} (#{p99.map { (_1 * 1000).round }.join(" → ")} ms)"
      end
      ratio, rate = figures.first
      [server, target ? "#{interval} µs" : "none, as a control", rate.round, *cells,
       target && verdict(target, ratio.sum >= target)]
    end

    def sidekiq_row
      ratio, rate = summarize(alternate([OURS]) { work("sidekiq") }.fetch(OURS))
      blanks = profilers.drop(1).map { "" }
      ["Sidekiq, YJIT", "10000 µs", rate.round, with_error(*ratio), *blanks, ""]
    end

    def summarize(passes)
      ratios, *others = passes.transpose
      [estimate(ratios.flatten), *others.map { median(_1) }]
    end
  end
end
