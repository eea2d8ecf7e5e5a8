# frozen_string_literal: true

require_relative "table"

module Bench
  # What the middleware adds to a request that isn't profiled.
  class MiddlewareTable < Table
    QUERIES = { "none" => "",
                "ten parameters" => Array.new(10) { "filter#{_1}=value#{_1}" }.join("&") }.freeze

    private

    def title = "The middleware: nanoseconds added to a request that isn't profiled"

    def profilers
      @profilers ||= with_peers("vernier").select do |profiler|
        profiler == OURS || with_peers("rack").include?("rack")
      end
    end

    def headings = ["Query string", *profilers]

    def each_row
      QUERIES.each do |name, query|
        times = alternate(profilers) { |profiler| work("middleware", profiler, query) }
        yield [name, *times.values.map { |passes| (median(passes) * 1e9).round }]
      end
      puts "\n`with_labels`, with no profile running: #{label_cost} ns (target: 1000)"
    end

    def label_cost = (median(alternate([OURS]) { work("labels") }.fetch(OURS)) * 1e9).round
  end
end
