# frozen_string_literal: true

# Prints [wall ratio, the most CPU seconds that a flush of the time profile took, and of the heap],
# for 16 busy threads.
#
# Two forks take turns at the same work, for long enough that a whole flush falls in it. With
# "none", neither is profiled, which shows the method's own error.

require "json"
require "tmpdir"
require "vernier_rs"
require_relative "../support/timed_fork"

work = Bench::Work
collectors, job = ARGV
5.times { work.libraries }
rounds = (12.0 / Array.new(16) { work.timed { work.public_send(job) } }.min / 16).ceil

flushers = lambda do |folder, costs|
  time = VernierRs::Collector.new(:wall, interval: 10_000)
  heap = VernierRs::Collector.new(:retained, sample_rate: 0.01, gc: false) if collectors == "heap"
  { time:, heap: }.compact.map do |kind, collector|
    costs[kind] = []
    note = ->(result) { costs[kind] << result.meta[:flush][:cpu_seconds] }
    pattern = "#{folder}/#{kind}-%{index}.pb.gz"
    VernierRs::Flusher.new(collector, interval: 10, pattern:, on_flush: note)
  end
end

# Both forks get the flusher's code and caches. In a heap this small, they alone bring 5% more
# collections.
Dir.mktmpdir do |folder|
  flushers.call(folder, {}).each { |flusher| flusher.run { work.libraries_briefly } }
end

# A VM's cores differ in speed by more than the target, and a fork tends to keep to one. So the busy
# threads of both get the same core, which the GVL limits them to anyway. The profiler's own threads
# may run anywhere.
core = File.read("/proc/self/stat").split(") ").last.split[36]
pin = lambda do |thread|
  system("taskset", "-pc", core, thread.native_thread_id.to_s, out: File::NULL, exception: true)
end

serve = lambda do |is_profiled, timed|
  jobs, done = Array.new(2) { Queue.new }
  threads = Array.new(16) do
    Thread.new { done << work.nested(70) { work.public_send(job) } while jobs.pop }
  end
  Thread.pass until threads.all?(&:stop?)
  threads.each(&pin)
  Dir.mktmpdir do |folder|
    costs = {}
    running = is_profiled ? flushers.call(folder, costs).each(&:start) : []
    periodic = timed.call do
      rounds.times { 16.times { jobs << true }.times { done.pop } }
      costs.transform_values(&:dup)
    end
    running.each(&:stop)
    periodic.each do |kind, seconds|
      raise "no #{kind} flush ended in the timed work" if seconds.empty?
    end

    # The heap's last flush is its stop, which runs a whole collection.
    [costs[:time]&.max, periodic[:heap]&.max]
  end
end

# Either may be forked first, in case that is worth something.
order = { profiled: collectors != "none", plain: false }.to_a.shuffle
forks = order.to_h.transform_values do |is_profiled|
  Bench::TimedFork.new { |timed| serve.call(is_profiled, timed) }
end
busy = forks.values
busy.reject!(&:take_turn) until busy.empty?
wall_ratio = forks[:profiled].time / forks[:plain].time
puts JSON.generate([wall_ratio, *forks.transform_values(&:finish)[:profiled]])
