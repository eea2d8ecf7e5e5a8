# frozen_string_literal: true

# A short run through what depends on the CPU and on glibc. It starts no other program, so it works
# under an emulator. It fails unless each kind of profile gives most of its weight to its workload.
require "stringio"
require "vernier_rs"
require "zlib"

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
def repeat(until_time = now + 0.5) = (yield while now < until_time)
def computing = repeat { 1 + 1 }
def napping = sleep(0.5)
def keeping = Array.new(2000) { "x" * 100 }

# The weight of the stacks that have a frame of that name, as a share of all.
def share(result, name)
  again = VernierRs::Result.load(StringIO.new(result.to_firefox(gzip: true)))
  found = again.each_sample.select { |stack, _| stack.frames.any? { _1.label == name } }
  found.sum(&:last).fdiv(again.total_weights)
end

text = Random.new(1).bytes(200_000)
kept = []
wall = VernierRs.profile(interval: 2000) { Thread.new { napping }.tap { computing }.join }
native = VernierRs.profile(interval: 2000, native: true) { repeat { Zlib::Deflate.deflate(text) } }
shares = {
  running: share(wall, "Object#computing") * 2, blocked: share(wall, "Object#napping") * 2,
  cpu: share(VernierRs.profile(mode: :cpu, interval: 2000) { computing }, "Object#computing"),
  native: share(native, "deflate"),
  retained: share(VernierRs.trace_retained { kept << keeping }, "Object#keeping"),
  walks: VernierRs.stack_walks[:incremental].clamp(..1)
}
puts "#{RUBY_PLATFORM}: #{shares}"
exit(shares.values.all? { _1.between?(0.5, 1.5) })
