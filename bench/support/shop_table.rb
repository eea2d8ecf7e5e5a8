# frozen_string_literal: true

require_relative "table"

module Bench
  # What profiling costs the Rails example: on Puma under load, and on Sidekiq.
  class ShopTable < Table
    TARGETS = { 500 => 0.96, 10_000 => 0.99 }.freeze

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
      figures = passes.map { |each| each.transpose.map { median(_1) } }
      cells = figures.map do |ratio, _, *p99|
        format("%.3f (%.1f → %.1f ms)", ratio, *p99.map { _1 * 1000 })
      end
      [server, "#{interval} µs", figures[0][1].round, *cells,
       verdict(target, figures[0][0] >= target)]
    end

    def sidekiq_row
      ratio, rate = alternate([OURS]) { work("sidekiq") }.fetch(OURS).transpose.map { median(_1) }
      blanks = profilers.drop(1).map { "" }
      ["Sidekiq, YJIT", "10000 µs", rate.round, format("%.3f", ratio), *blanks, ""]
    end
  end
end
