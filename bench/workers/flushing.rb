# frozen_string_literal: true

# Prints [wall ratio, the most CPU seconds that a flush of the time profile took], for 16 busy threads.
#
# Two forks take turns at the work, so that a flusher can run throughout in one of them. With
# "none", neither is profiled, which shows the method's own error.

require "json"
require "tmpdir"
require "vernier_rs"
require_relative "../support/work"

work = Bench::Work
with_heap = ARGV.first == "heap"
5.times { work.libraries }

flushers = lambda do |folder, costs|
  time = VernierRs::Collector.new(:wall, interval: 10_000)
  heap = VernierRs::Collector.new(:retained, sample_rate: 0.01, gc: false) if with_heap
  note = ->(result) { costs << result.meta[:flush][:cpu_seconds] }
  [VernierRs::Flusher.new(time, interval: 10, pattern: "#{folder}/%{index}.pb.gz", on_flush: note),
   *(VernierRs::Flusher.new(heap, interval: 10, pattern: "#{folder}/heap-%{index}.pb.gz") if heap)]
end

# Both forks get the flusher's code and caches. In a heap this small, they alone bring 5% more collections.
Dir.mktmpdir { |folder| flushers.call(folder, []).each { |flusher| flusher.run { work.libraries_briefly } } }

serve = lambda do |is_profiled|
  jobs, done = Array.new(2) { Queue.new }
  16.times { Thread.new { done << work.nested(70) { work.libraries_briefly } while jobs.pop } }
  $stdout.sync = true
  Dir.mktmpdir do |folder|
    running = is_profiled ? flushers.call(folder, costs = []).each(&:start) : []
    puts(work.timed { 16.times { jobs << true }.times { done.pop } }) while $stdin.gets == "go\n"
    running.each(&:stop)
    puts costs&.max
  end
end

forks = [ARGV.first != "none", false].map { |is_profiled| IO.popen("-", "r+") || serve.call(is_profiled) || exit!(0) }
ask = ->(fork, word) { fork.puts(word) || fork.gets.to_f }
times = forks.to_h { [_1, 0] }
deadline = work.now + Integer(ENV.fetch("TURNS_FOR", 60))
forks.reverse!.each { times[_1] += ask.call(_1, "go") } while work.now < deadline
puts JSON.generate([times.values.reduce(:/), times.keys.map { ask.call(_1, "end") }.first])
