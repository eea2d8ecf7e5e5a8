# frozen_string_literal: true

# A short run through what depends on the CPU and on the C library. It starts no other program, so
# it works under an emulator. It fails unless each kind of profile finds its workload.
#
# qemu can't start a process that shares its memory, so --emulated leaves the heap snapshot out.
# With no optimization the unwinder overruns the signal stack, so --unoptimized leaves that out.
require "json"
require "socket"
require "stringio"
require "tmpdir"
require "vernier_rs"
require "zlib"

SECONDS = 0.5

def cpu_time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
def repeat(until_time = cpu_time + SECONDS) = (yield while cpu_time < until_time)
def computing = repeat { 1000.times { _1 + 1 } }
def napping = sleep(SECONDS)
def opening = Array.new(200) { Zlib::Deflate.new }
def keeping = Array.new(2000) { "x" * 1000 }

# The weight of the stacks that have a frame of that name, once the profile has been through a file.
def weight(result, name)
  samples = VernierRs::Result.load(StringIO.new(result.to_firefox(gzip: true))).each_sample
  samples.select { |stack, _| stack.frames.any? { _1.label == name } }.sum(&:last)
end

def share(result, name) = weight(result, name) * result.meta[:interval] / 1e6 / SECONDS

# A dump of this process, as a client gets it from the socket.
def dump(folder)
  ENV["VERNIER_SOCKET_DIR"] = folder
  require "vernier_rs/listen"
  UNIXSocket.open("#{folder}/#{Process.pid}.sock") do |socket|
    socket.puts(JSON.generate(version: 1, command: :dump))
    socket.read
  end
end

text = Random.new(1).bytes(200_000)
KEPT = [] # rubocop:disable Style/MutableConstant
wall = VernierRs.profile(interval: 2000) { Thread.new { napping }.tap { computing }.join }
found = {
  running: share(wall, "Object#computing"), blocked: share(wall, "Object#napping"),
  cpu: share(VernierRs.profile(mode: :cpu, interval: 2000) { computing }, "Object#computing"),
  retained: weight(VernierRs.trace_retained { KEPT << keeping }, "Object#keeping") / 2e6,
  dump: Dir.mktmpdir { dump(_1) }.include?("Object#dump") ? 1 : 0
}
# On Linux these must work, so a self-test that fails is an error here.
if VernierRs.capabilities[:thread_clocks]
  streams = VernierRs.profile(mode: :malloc) { KEPT << opening }
  found[:malloc] = weight(streams, "Object#opening") / 5.4e7
  unless ARGV.include?("--unoptimized")
    native = VernierRs.profile(interval: 2000, native: true) { repeat { Zlib.deflate(text) } }
    found[:native] = share(native, "deflate")
  end
  unless ARGV.include?("--emulated")
    holder = VernierRs.heap_snapshot.holders.find { _1[:path].first.include?("KEPT") }
    found[:heap] = holder.to_h.fetch(:bytes, 0) / 2e6
  end
end
puts "#{RUBY_PLATFORM}: #{found}, #{VernierRs.stack_walks}"
exit(found.values.min > 0.3 && VernierRs.stack_walks[:incremental].positive?)
