# frozen_string_literal: true

# Profiles a program that times its own part, and prints the profile's error in percentage points.

require "json"
require_relative "../support/work"

module Bench
  # In each program, #part is timed by the clock and looked for in the profile.
  class Programs
    include ::Work

    INTERVAL = 0.0005
    SECONDS = 2

    attr_reader :in_part, :thread

    def initialize(name)
      @name = name
      @in_part = 0.0
      @thread = name == "parked" ? Thread.new { part { sleep } } : Thread.current
      @heap = Array.new(200_000) { Object.new } if name == "gc"
      @numbers = (1..200_000).to_a.shuffle(random: Random.new(1)) if name == "c_call"
      sleep 0.01
    end

    def run
      @started = now
      send(@name) while now < @started + SECONDS
    end

    private

    def part(&)
      @in_part += timed(&)
    end

    def split
      part { spin(0.007) }
      spin(0.003)
    end

    # Held to a fixed grid, so that it can't drift against a fixed timer.
    def periodic
      cycle = @started + (((now - @started) / INTERVAL).floor * INTERVAL)
      part { spin(cycle + (0.3 * INTERVAL) - now) }
      spin(cycle + INTERVAL - now)
    end

    def gc = spin(timed { part { GC.start } } * 3 / 7)

    def c_call = spin(timed { part { @numbers.sort } })

    def short_waits
      part { sleep 0.0001 }
      spin(0.0001)
    end

    def parked
      @in_part += timed { spin(0.1) }
    end
  end
end

profiler, name = ARGV
require profiler

program = Bench::Programs.new(name)
elapsed = nil
result = (profiler == "vernier" ? Vernier : VernierRs).profile(interval: 500) do
  elapsed = Bench::Work.timed do
    program.run
  end
end

thread = result.threads.fetch(program.thread.object_id, { samples: [], weights: [] })
has_part = Hash.new do |known, index|
  known[index] = result.stack(index).frames.any? { _1.label.end_with?("#part") }
end
in_part = thread[:samples].zip(thread[:weights]).sum do |index, weight|
  has_part[index] ? weight : 0
end
share = in_part.fdiv([thread[:weights].sum, 1].max)
puts JSON.generate(100 * (share - (program.in_part / elapsed)).abs)
