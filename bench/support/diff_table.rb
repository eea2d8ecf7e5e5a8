# frozen_string_literal: true

require "etc"
require_relative "table"

module Bench
  # How often <tt>diff --fail-above 5</tt> is right, with three runs a side.
  class DiffTable < Table
    private

    def trials = Integer(ENV.fetch("TRIALS", 20))

    def title = "`diff --fail-above 5`, in #{trials} trials of three runs a side"

    def headings = ["Machine", "Identical code fails", "10% slower is caught and named", "Target"]

    def each_row
      chosen([["idle", 0], ["busy", Etc.nprocessors]]).each do |name, rivals|
        failed, caught = work("diff", trials, rivals).transpose.map { _1.count(true) }
        is_met = failed <= 0.05 * trials && caught >= 0.9 * trials
        yield [name, failed, caught, verdict("1 and 18 of 20", is_met)]
      end
    end
  end
end
