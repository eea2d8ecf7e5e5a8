# frozen_string_literal: true

# Prints, for each minute, the most that RSS was above where it stood at the end of the first.
# The program has thread churn, newly evaluated code and ever new labels.

require "json"
require "tmpdir"
require "vernier_rs"
require_relative "../support/work"

work = Bench::Work
setup, minutes = ARGV

request = lambda do |number|
  code = "def call = Bench::Work.nested(#{number % 50}) { Bench::Work.libraries }"
  VernierRs.with_labels(number:) { Class.new { class_eval(code, "generated_#{number}.rb") }.new.call }
end

Dir.mktmpdir do |folder|
  time = -> { VernierRs::Collector.new(:wall, interval: 10_000, hooks: :memory_usage) }
  flushers = {
    "none" => -> { [] },
    "on_flush" => -> { [VernierRs::Flusher.new(time.call, interval: 1, on_flush: :to_pprof.to_proc)] },
    "files" => lambda do
      [time.call, VernierRs::Collector.new(:retained, sample_rate: 0.01, gc: false)].map.with_index do |collector, at|
        VernierRs::Flusher.new(collector, interval: 1, pattern: "#{folder}/#{at}-%{index}.json.gz", keep: 1)
      end
    end,
    "window" => -> { [VernierRs::Collector.new(:wall, interval: 10_000, window: 4, hooks: :memory_usage)] }
  }.fetch(setup).call.each(&:start)

  numbers = (1..).each
  started = work.now
  sizes = Hash.new(0)
  until (minute = ((work.now - started) / 60).floor) >= Integer(minutes)
    Array.new(4) { Thread.new(numbers.next, &request) }.each(&:join)
    minute.zero? ? sizes[0] = VernierRs.memory_rss : sizes[minute] = [sizes[minute], VernierRs.memory_rss].max
    sleep 0.2
  end
  flushers.each(&:stop)
  puts JSON.generate(sizes.values.map { _1 - sizes[0] })
end
