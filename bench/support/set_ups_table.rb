# frozen_string_literal: true

require_relative "table"

module Bench
  # Compares set-ups, each in a fork of one process. A subclass has the ROWS, each with its name,
  # its description, and a lambda that gives its target from a process's ratios by name.
  class SetUpsTable < Table
    PROCESSES_A_PASS = 4

    private

    def headings = ["Set-up", "Wall ratio", "Target"]

    def each_row
      rows = chosen(self.class::ROWS)
      names = rows.map(&:first)
      runs = Array.new(PROCESSES_A_PASS * passes) { work("set_ups", target, *names) }
      rows.each do |name, description, goal|
        yield [description, with_error(*estimate(runs.map { _1[name] })), outcome(runs, name, goal)]
      end
    end

    def outcome(runs, name, goal)
      return "" unless goal

      excess, error = estimate(runs.map { _1[name] - goal.call(_1) })
      verdict(median(runs.map(&goal)).round(3), excess <= error)
    rescue KeyError
      ""
    end
  end

  # What it costs to leave everything on, for the shop's page of a hundred queries.
  class RailsTable < SetUpsTable
    ROWS = [
      ["control", "none, as a control"],
      ["time", "wall mode at 10 ms"],
      ["hook", "the same, with `hooks: :rails`", ->(run) { run.fetch("time") + 0.02 }],
      ["railtie", "the same, as the Railtie has it", ->(run) { run.fetch("time") + 0.02 }],
      ["everything", "the same, with 1 allocation in 500 and a 0.2% heap"],
      ["everything_in_bursts", "the same, with `duty_cycle: 0.05`", ->(_) { 1.05 }],
      ["middleware", "the options of `?vernier=1`", ->(_) { 1.3 }]
    ].freeze

    private

    def title = "Rails: the shop's /orders, without YJIT"

    def ruby = ["env", "SHOP_YJIT=0", File.expand_path("../../bin/shop", __dir__), "ruby"]

    def target = "/orders"
  end

  # What sampling malloc costs, for three kinds of work.
  class MallocTable < Table
    WORK = [
      ["libraries", "RDoc's Markdown parser and REXML", 1.03],
      ["/orders", "the shop's /orders", 1.03],
      ["nokogiri", "a loop of Nokogiri parses", 1.10]
    ].freeze

    private

    attr_reader :ruby

    def title = "Malloc mode: wall time as a ratio to an unprofiled fork's"

    def headings = ["Work", "Control", "Wall ratio", "Target"]

    def each_row
      chosen(WORK).each do |name, description, target|
        @ruby = { "/orders" => ["#{ROOT}/bin/shop", "ruby"], "libraries" => RUBY }
                .fetch(name) { [*with_programs, "-I", "#{ROOT}/lib"] }
        runs = Array.new(SetUpsTable::PROCESSES_A_PASS * passes) do
          work("set_ups", name, "control", "malloc")
        end
        control, malloc = %w[control malloc].map { |set_up| estimate(runs.map { _1[set_up] }) }
        yield [description, with_error(*control), with_error(*malloc),
               verdict(target, malloc.reduce(:-) <= target)]
      end
    end
  end

  # What bursts save of the cost of sampling objects.
  class BurstsTable < SetUpsTable
    A_QUARTER = ->(name) { ->(run) { 1 + ((run.fetch(name) - 1) / 4) } }
    ROWS = [
      ["control", "none, as a control"],
      ["objects", "1 allocation in 500"],
      ["objects_in_bursts", "the same, with `duty_cycle: 0.05`", A_QUARTER["objects"]],
      ["heap", "a 0.2% heap"],
      ["heap_in_bursts", "the same, with `duty_cycle: 0.05`", A_QUARTER["heap"]]
    ].freeze

    private

    def title = "Bursts: RDoc's Markdown parser and REXML"

    def target = "libraries"
  end
end
