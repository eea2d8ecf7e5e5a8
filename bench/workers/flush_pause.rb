# frozen_string_literal: true

# Prints the longest that a flush of the time profile and of the heap keep another thread waiting,
# for each of three periods of 10 s with 16 busy threads.

require "json"
require "vernier_rs"
require_relative "../support/work"

work = Bench::Work
collectors = [VernierRs::Collector.new(:wall, interval: 10_000),
              VernierRs::Collector.new(:retained, sample_rate: 0.01, gc: false)].each(&:start)
pauses = Array.new(3) do
  deadline = work.now + 10
  serve = -> { work.nested(70) { work.libraries } while work.now < deadline }
  Array.new(16) { Thread.new(&serve) }.each(&:join)
  collectors.map { |collector| work.longest_pause { collector.flush } }
end
puts JSON.generate(pauses)
