# frozen_string_literal: true

# Prints the seconds that one nested call of with_labels takes, with no profile running.

require "json"
require "vernier_rs"
require_relative "../../test/support/work"

calls = 100_000
times = VernierRs.with_labels(app: "shop") do
  Array.new(11) { Work.timed { calls.times { VernierRs.with_labels(route: "/orders") { nil } } } }
end
puts JSON.generate(times.sort[5] / calls)
