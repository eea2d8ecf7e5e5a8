# frozen_string_literal: true

# Prints [bytes a tracked object, a snapshot's pause in seconds, the same without a collection].

require "json"
require "objspace"
require "vernier_rs"
require_relative "../support/work"

count = Integer(ARGV.first)
work = Bench::Work
fill = -> { Array.new(count) { |index| index.even? ? Object.new : "item #{index}" } }

pauses = [true, false].map do |gc|
  pause = nil
  VernierRs.trace_retained(gc:) do |collector|
    fill.call.tap { pause = work.longest_pause { collector.snapshot } }
  end
  pause
end

bytes = nil
VernierRs::HeapTracker.track do |tracker|
  fill.call.tap do
    bytes = GC.start ||
            (ObjectSpace.memsize_of(tracker) + ObjectSpace.memsize_of(tracker.stack_table))
  end
end
puts JSON.generate([bytes.fdiv(count), *pauses])
