# frozen_string_literal: true

# Prints the wall ratio of 16 busy threads under a flusher.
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

flushers = lambda do |folder, counts|
  time = VernierRs::Collector.new(:wall, interval: 10_000)
  heap = VernierRs::Collector.new(:retained, sample_rate: 0.01, gc: false) if collectors == "heap"
  { time:, heap: }.compact.map do |kind, collector|
    counts[kind] = 0
    note = ->(_result) { counts[kind] += 1 }
    pattern = "#{folder}/#{kind}-%{index}.pb.gz"
    VernierRs::Flusher.new(collector, interval: 10, pattern:, on_flush: note)
  end
end

# Both forks get the flusher's code and caches. In a heap this small, they alone bring 5% more
# collections.
Dir.mktmpdir do |folder|
  flushers.call(folder, {}).each { |flusher| flusher.run { work.libraries_briefly } }
end

core = work.current_core

serve = lambda do |is_profiled, timed|
  jobs, done = Array.new(2) { Queue.new }
  threads = Array.new(16) do
    Thread.new { done << work.nested(70) { work.public_send(job) } while jobs.pop }
  end
  Thread.pass until threads.all?(&:stop?)
  threads.each { work.pin(_1, core) }
  Dir.mktmpdir do |folder|
    counts = {}
    running = is_profiled ? flushers.call(folder, counts).each(&:start) : []
    periodic = timed.call do
      rounds.times { 16.times { jobs << true }.times { done.pop } }
      counts.dup
    end
    running.each(&:stop)
    periodic.each { |kind, count| raise "no #{kind} flush ended in the timed work" if count.zero? }
  end
end

# Either may be forked first, in case that is worth something.
order = { profiled: collectors != "none", plain: false }.to_a.shuffle
forks = order.to_h.transform_values do |is_profiled|
  Bench::TimedFork.new { |timed| serve.call(is_profiled, timed) }
end
busy = forks.values
busy.reject!(&:take_turn) until busy.empty?
forks.each_value(&:finish)
puts JSON.generate(forks[:profiled].time / forks[:plain].time)
