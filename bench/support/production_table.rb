# frozen_string_literal: true

require_relative "table"

module Bench
  # What the Railtie costs Redmine, on Puma with YJIT.
  class ProductionTable < Table
    ROWS = [
      ["control", "none, as a control"],
      ["time", "only `output_dir`"],
      ["recommended", "the recommended set-up", [1.05, 1.05, 25]],
      ["rates", "the same, with fixed rates in place of `memory`"]
    ].freeze

    private

    def title = "In production: Redmine on Puma, with YJIT, 3 threads and 3 clients"

    def headings = ["Set-up", "Wall", "CPU", "Added RSS, MB", "A period's file, kB", "Targets"]

    def ruby = with_programs

    def each_row
      rows = chosen(ROWS)
      runs = Array.new(passes) { work("production", *rows.map(&:first)) }
      rows.each do |name, description, targets|
        *figures, bytes = runs.map { _1.fetch(name) }.transpose.map { mean_and_error(_1) }
        wall, cpu, rss = figures
        yield [description, with_error(*wall), with_error(*cpu), rss.map(&:round).join(" ± "),
               (bytes.first / 1000).round, outcome(figures, targets)]
      end
    end

    def mean_and_error(values)
      mean = values.sum.fdiv(values.size)
      [mean, Math.sqrt(values.sum { (_1 - mean)**2 } / values.size / [values.size - 1, 1].max)]
    end

    def outcome(figures, targets)
      targets.to_a.zip(figures).map { |most, (mean, error)| verdict(most, mean - error <= most) }
             .join(", ")
    end
  end

  # Whether that set-up's memory levels off, with a flush every second.
  class LevellingTable < Table
    SETTLING_MINUTES = 5

    private

    def minutes = Integer(ENV.fetch("MINUTES", 60))

    def title = "The most that Redmine's RSS grew, from minute #{SETTLING_MINUTES} to #{minutes}"

    def headings = ["No profiler", "The recommended set-up", "Target"]

    def ruby = with_programs

    def each_row
      plain, profiled = work("levelling", minutes).map do |sizes|
        (sizes.max - sizes[SETTLING_MINUTES - 1]) / 1e6
      end
      yield [*[plain, profiled].map { format("%.1f MB", _1) },
             verdict("5 MB more", profiled - plain < 5)]
    end
  end
end
