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
  VernierRs.with_labels(number:) do
    Class.new { class_eval(code, "generated_#{number}.rb") }.new.call
  end
end

Dir.mktmpdir do |folder|
  time = -> { VernierRs::Collector.new(:wall, interval: 10_000, hooks: :memory_usage) }
  flushers = {
    "none" => -> { [] },
    "on_flush" => lambda do
      [VernierRs::Flusher.new(time.call, interval: 1, on_flush: :to_pprof.to_proc)]
    end,
    "files" => lambda do
      collectors = [time.call, VernierRs::Collector.new(:retained, sample_rate: 0.01, gc: false)]
      collectors.map.with_index do |collector, at|
        pattern = "#{folder}/#{at}-%{index}.json.gz"
        VernierRs::Flusher.new(collector, interval: 1, pattern:, keep: 1)
      end
    end,
    "window" => lambda do
      [VernierRs::Collector.new(:wall, interval: 10_000, window: 4, hooks: :memory_usage)]
    end
  }.fetch(setup).call.each(&:start)

  numbers = (1..).each
  started = work.now
  sizes = Hash.new(0)
  until (minute = ((work.now - started) / 60).floor) >= Integer(minutes)
    Array.new(4) { Thread.new(numbers.next, &request) }.each(&:join)
    if minute.zero?
      sizes[0] = VernierRs.memory_rss
    else
      sizes[minute] = [sizes[minute], VernierRs.memory_rss].max
    end
    sleep 0.2
  end
  flushers.each(&:stop)
  puts JSON.generate(sizes.values.map { _1 - sizes[0] })
end
