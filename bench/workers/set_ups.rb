# frozen_string_literal: true

# ruby set_ups.rb WORK NAME...: prints each set-up's time as a ratio to an unprofiled fork's, as
# they take turns at the same work. That is "libraries", "nokogiri", or a path of the Rails
# application that is in the working directory.

require "json"
require_relative "../support/timed_fork"

target, *names = ARGV
work = Bench::Work
step = -> { work.nested(70) { work.libraries } }
if target == "nokogiri"
  require "nokogiri"
  step = -> { work.nested(70) { Nokogiri::XML(work::XML).root.children.size } }
elsif target != "libraries"
  require "./config/environment"
  client = Rack::MockRequest.new(Rails.application)
  step = -> { client.get("http://127.0.0.1#{target}").ok? || abort("#{target} didn't answer") }
end
require "vernier_rs"
require "vernier_rs/rails/queries_and_views"

time = { interval: 10_000 }
rails = { **time, hooks: VernierRs.const_get(:QueriesAndViews) }
objects = { interval: 1_000_000, allocation_interval: 500 }
heap = { mode: :retained, sample_rate: 0.002, gc: false }
bursts = { duty_cycle: 0.05 }
set_ups = {
  "plain" => [], "control" => [], "time" => [time],
  "hook" => [{ **time, hooks: :rails }], "railtie" => [rails],
  "everything" => [{ **objects, **rails }, heap],
  "everything_in_bursts" => [{ **objects, **rails, **bursts }, { **heap, **bursts }],
  "middleware" => [{ interval: 200, allocation_interval: 200, hooks: :rails }],
  "objects" => [objects], "objects_in_bursts" => [{ **objects, **bursts }],
  "heap" => [heap], "heap_in_bursts" => [{ **heap, **bursts }],
  "malloc" => [{ mode: :malloc, gc: false }]
}.slice("plain", *names)
start = lambda do |collectors|
  collectors.map { VernierRs::Collector.new(_1.fetch(:mode, :wall), _1).tap(&:start) }
end

# Every fork gets the profiler's code and caches, but only its own gets the hooks on malloc.
warmed = set_ups.except("malloc").values
warmed.each { |all| start.call(all).tap { step.call }.each(&:flush).each(&:stop) }
work.repeat_for(1, &step)
steps = (Float(ENV.fetch("SECONDS_EACH", 1.5)) / Array.new(5) { work.timed(&step) }.min).ceil
GC.start

core = work.current_core
forks = set_ups.to_a.shuffle.to_h.transform_values do |collectors|
  Bench::TimedFork.new do |timed|
    # A fork's first steps copy its pages.
    work.repeat_for(0.2, &step)
    GC.start
    running = start.call(collectors)
    work.pin(Thread.current, core)
    timed.call { steps.times { step.call } }
    # A small sample of the heap may have no survivor.
    results = running.map(&:flush).select { _1.meta[:mode] == :wall }
    results.each { _1.total_samples.positive? || abort("a collector recorded nothing") }.size
  end
end
busy = forks.values
busy.reject!(&:take_turn) until busy.empty?
forks.each_value(&:finish)
puts JSON.generate(names.to_h { [_1, forks[_1].time / forks["plain"].time] })
