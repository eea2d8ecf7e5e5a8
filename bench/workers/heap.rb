# frozen_string_literal: true

# Prints [bytes a tracked object, a snapshot's pause in seconds, the same without a collection].

require "json"
require "objspace"
require "vernier_rs"
require_relative "../support/work"

count = Integer(ARGV.first)
work = Bench::Work
fill = -> { Array.new(count) { |index| index.even? ? Object.new : "item #{index}" } }

# The longest gap that a thread sees between two short sleeps.
pause_of = lambda do |&action|
  done = false
  longest = 0
  watcher = Thread.new { longest = [longest, work.timed { sleep 0.0002 }].max until done }
  sleep 0.01
  action.call
  done = true
  watcher.join && longest
end

pauses = [true, false].map do |gc|
  pause = nil
  VernierRs.trace_retained(gc:) do |collector|
    fill.call.tap { pause = pause_of.call { collector.snapshot } }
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
