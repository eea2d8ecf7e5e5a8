# frozen_string_literal: true

# Prints [seconds to stop and write, growth of peak RSS in bytes] after 8 threads have worked.

require "json"
require "tmpdir"
require "zlib"
require_relative "../support/work"

profiler, seconds = ARGV
require profiler
work = Bench::Work

memory = ->(field) { File.read("/proc/self/status")[/^#{field}:\s+(\d+)/, 1].to_i * 1024 }

# Each thread parses a little, does some IO, and waits, as a server's would.
serve = lambda do |duration|
  deadline = work.now + duration
  threads = Array.new(8) do
    Thread.new(IO.pipe) do |pipe|
      work.nested(70) do
        while work.now < deadline
          REXML::Document.new("<order><line>1</line><line>2</line></order>")
          3.times { work.exchange(*pipe) }
          sleep 0.001
        end
      end
    end
  end
  threads.each(&:join)
end

serve.call(1)
Dir.mktmpdir do |folder|
  File.write("/proc/self/clear_refs", "5") # resets the peak
  before = memory.call("VmRSS")
  library = profiler == "vernier" ? Vernier : VernierRs
  collector = library::Collector.new(:wall, out: "#{folder}/profile.json.gz")
  collector.start
  serve.call(Float(seconds))
  puts JSON.generate([work.timed { collector.stop }, memory.call("VmHWM") - before])
end
