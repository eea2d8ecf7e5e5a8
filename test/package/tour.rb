# frozen_string_literal: true

# A short run through what depends on the CPU and on the C library. It starts no other program, so
# it works under an emulator. It fails unless each kind of profile finds its workload.
require "stringio"
require "vernier_rs"
require "zlib"

SECONDS = 0.5

def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
def repeat(until_time = cpu_time + SECONDS) = (yield while cpu_time < until_time)
def computing = repeat { 1000.times { _1 + 1 } }
def napping = sleep(SECONDS)
def keeping = Array.new(2000) { "x" * 1000 }

# The weight of the stacks that have a frame of that name, once the profile has been through a file.
def weight(result, name)
  samples = VernierRs::Result.load(StringIO.new(result.to_firefox(gzip: true))).each_sample
  samples.select { |stack, _| stack.frames.any? { _1.label == name } }.sum(&:last)
end

def share(result, name) = weight(result, name) * result.meta[:interval] / 1e6 / SECONDS

text = Random.new(1).bytes(200_000)
kept = []
wall = VernierRs.profile(interval: 2000) { Thread.new { napping }.tap { computing }.join }
native = VernierRs.profile(interval: 2000, native: true) { repeat { Zlib::Deflate.deflate(text) } }
found = {
  running: share(wall, "Object#computing"), blocked: share(wall, "Object#napping"),
  cpu: share(VernierRs.profile(mode: :cpu, interval: 2000) { computing }, "Object#computing"),
  native: share(native, "deflate"),
  retained: weight(VernierRs.trace_retained { kept << keeping }, "Object#keeping") / 2e6
}
puts "#{RUBY_PLATFORM}: #{found}, #{VernierRs.stack_walks}"
exit(found.values.min > 0.3 && VernierRs.stack_walks[:incremental].positive?)
