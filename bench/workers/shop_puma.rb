# frozen_string_literal: true

# Puma's configuration for the benchmark: the shop's own, and workers that profile when they are
# told to.

require "socket"

instance_eval(File.read("config/puma.rb"), "config/puma.rb")

# Its pause before accepting would leave the cores idle, and hide the profiler's cost.
wait_for_less_busy_worker 0

on_worker_boot do
  require ENV.fetch("PROFILER")
  profiler = ENV.fetch("PROFILER") == "vernier" ? Vernier : VernierRs
  control = UNIXSocket.new(ENV.fetch("CONTROL"))
  # At its interval, ours runs as docs/production.md sets it up.
  if profiler == VernierRs
    pattern = "#{File.dirname(ENV.fetch("CONTROL"))}/%{pid}-%{isotime}.json.gz"
    collector = VernierRs::Collector.new(:wall, interval: 10_000)
    flusher = VernierRs::Flusher.new(collector, pattern:, keep: 120).start.pause
  end
  Thread.new do
    while (interval = control.gets&.to_i)
      is_flushed = flusher && interval == 10_000
      is_flushed ? flusher.resume : profiler.start_profile(interval:)
      control.puts || control.gets
      is_flushed ? flusher.pause : profiler.stop_profile
      control.puts
    end
  end
end
