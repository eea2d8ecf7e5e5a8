# frozen_string_literal: true

# ruby listening.rb NAME...: prints each set-up's time as a ratio to a plain fork's, as they take
# turns at the same work.

require "json"
require "tmpdir"
require "vernier_rs"
require_relative "../support/timed_fork"

names = ["plain", *ARGV]
work = Bench::Work
step = -> { VernierRs.request("parse") { work.nested(70) { work.libraries_briefly } } }

# A fork runs for only its share of the time, so this is one screen for each second of its work.
attach_top = lambda do
  command = File.expand_path("../../exe/vernier-rs", __dir__)
  top = spawn(RbConfig.ruby, command, "top", Process.pid.to_s, "--refresh", names.size.to_s,
              out: File::NULL)
  sleep 0.01 until VernierRs.const_get(:Native).sampling?
  top
end

VernierRs.profile(interval: 10_000) { work.repeat_for(1, &step) }.to_firefox
steps = (Float(ENV.fetch("SECONDS_EACH", 3)) / Array.new(9) { work.timed(&step) }.min).ceil
GC.start

core = work.current_core
Dir.mktmpdir do |folder|
  ENV["VERNIER_SOCKET_DIR"] = folder
  forks = names.shuffle.to_h do |name|
    [name, Bench::TimedFork.new do |timed|
      work.repeat_for(0.2, &step)
      require "vernier_rs/listen" if %w[listening top].include?(name)
      VernierRs.start_profile(interval: 10_000) if name == "time"
      top = attach_top.call if name == "top"
      GC.start
      work.pin(Thread.current, core)
      timed.call { steps.times { step.call } }
      is_sampled = VernierRs.const_get(:Native).sampling?
      Process.wait(top) if top && Process.kill(:TERM, top)
      is_sampled == %w[time top].include?(name) || abort("#{name} wasn't as it was set up")
    end]
  end
  busy = forks.values
  busy.reject!(&:take_turn) until busy.empty?
  forks.each_value(&:finish)
  puts JSON.generate(ARGV.to_h { [_1, forks[_1].time / forks["plain"].time] })
end
