# frozen_string_literal: true

# Prints [[wall ratio, CPU ratio], ...] for pairs of runs with and without a profiler.

require "json"
require_relative "../support/work"

profiler, name = ARGV
require profiler

work = Bench::Work
pipe = IO.pipe
if name == "async"
  require_relative "../../test/support/frameworks"
  $LOAD_PATH.push(*Frameworks.load_path("async"))
  require "async"
  pipes = Array.new(100) { IO.pipe }
end
lock = Mutex.new
compute = -> { work.nested(85) { work.fibonacci(22) } }
step = {
  "compute" => compute,
  "parked" => compute,
  "pipe" => -> { work.nested(92) { 200.times { work.exchange(*pipe) } } },
  "mutex" => -> { work.contend(lock, pipe) },
  "async" => -> { work.converse(pipes) }
}.fetch(name, -> { work.nested(70) { work.libraries } })
work.park(200) if name == "parked"

options = {
  "control" => { mode: nil },
  "safepoint" => { sampling: :safepoint },
  "cpu" => { mode: :cpu },
  "native" => { native: true, interval: 1000 },
  "allocations" => { allocation_interval: 200 },
  "hook" => { allocation_interval: 100_000_000, interval: 1_000_000 },
  "retained" => { mode: :retained },
  "sampled_heap" => { mode: :retained, sample_rate: 0.01 }
}.fetch(name, {})
if options.any? && profiler != "vernier_rs" &&
   !(profiler == "vernier" && %w[allocations retained].include?(name))
  puts "[]"
  exit
end

profiled = {
  "vernier_rs" => ->(run) { VernierRs.profile(**options) { run.call } },
  "vernier" => ->(run) { Vernier.profile(**options) { run.call } },
  "stackprof" => ->(run) { StackProf.run(mode: :wall, interval: 500, raw: true) { run.call } }
}.fetch(profiler)
profiled = :call.to_proc if name == "control"

# Short runs cancel more of a machine's noise, but a heap's stop collects garbage, which needs a
# longer one.
length = options[:mode] == :retained ? 1 : 0.4

# As many steps as take that long, once warm.
steps = [0.3, length].map do |seconds|
  deadline = work.now + seconds
  (1..).find { step.call && work.now > deadline }
end.last
plain = -> { steps.times { step.call } }

measure = lambda do |&run|
  GC.start
  cpu = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
  [work.timed(&run), Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) - cpu]
end

ratios = Array.new((Integer(ENV.fetch("PAIRS_FOR", 10)) / length).ceil) do |pair|
  without = measure.call(&plain) if pair.even?
  with = measure.call { profiled.call(plain) }
  with.zip(without || measure.call(&plain)).map { |slow, fast| slow / fast }
end
puts JSON.generate(ratios)
