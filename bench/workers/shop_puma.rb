# frozen_string_literal: true

# Puma's configuration for the benchmark: the shop's own, and workers that profile when they are told to.

require "socket"

instance_eval(File.read("config/puma.rb"), "config/puma.rb")

# Its pause before accepting would leave the cores idle, and hide the profiler's cost.
wait_for_less_busy_worker 0

on_worker_boot do
  require ENV.fetch("PROFILER")
  profiler = ENV.fetch("PROFILER") == "vernier" ? Vernier : VernierRs
  control = UNIXSocket.new(ENV.fetch("CONTROL"))
  Thread.new do
    control.each_line do |interval|
      interval.to_i.zero? ? profiler.stop_profile : profiler.start_profile(interval: interval.to_i)
      control.puts
    end
  end
end
