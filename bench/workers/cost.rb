# frozen_string_literal: true

# Prints [[wall ratio, CPU ratio], ...] for pairs of runs with and without a profiler.

require "json"
require_relative "../support/work"

profiler, name = ARGV
require profiler

work = Bench::Work
pipe = IO.pipe
compute = -> { work.nested(85) { work.fibonacci(22) } }
step = {
  "compute" => compute,
  "parked" => compute,
  "libraries" => -> { work.nested(70) { work.libraries } },
  "pipe" => -> { work.nested(92) { 200.times { work.exchange(*pipe) } } }
}.fetch(name)
work.park(200) if name == "parked"

profiled = {
  "vernier_rs" => ->(run) { VernierRs.profile(interval: 500) { run.call } },
  "vernier" => ->(run) { Vernier.profile(interval: 500) { run.call } },
  "stackprof" => ->(run) { StackProf.run(mode: :wall, interval: 500, raw: true) { run.call } }
}.fetch(profiler)

# As many steps as take 0.3 s, once warm.
steps = Array.new(2) do
  deadline = work.now + 0.3
  (1..).find { step.call && work.now > deadline }
end.last
plain = -> { steps.times { step.call } }

measure = lambda do |&run|
  GC.start
  cpu = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
  [work.timed(&run), Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) - cpu]
end

ratios = Array.new(Integer(ENV.fetch("PAIRS", 10))) do |pair|
  without = measure.call(&plain) if pair.even?
  with = measure.call { profiled.call(plain) }
  with.zip(without || measure.call(&plain)).map { |slow, fast| slow / fast }
end
puts JSON.generate(ratios)
