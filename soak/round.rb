# frozen_string_literal: true

# ruby soak/round.rb SECONDS SEED: three threads pick hazards at random, under a profile.

require "json"
require "tmpdir"
require "vernier_rs"
require_relative "hazards"

Warning[:experimental] = false
Thread.abort_on_exception = true
seconds, seed = ARGV.map { |argument| Integer(argument) }
trap(:PROF) { nil }
trap(:USR1) { VernierRs.profile(interval: 50) { Work.spin(0.0002) } }
GC.auto_compact = (seed % 3).zero?

Dir.mktmpdir do |folder|
  if Hazards::CAPABILITIES[:malloc]
    MallocHazards.build_library(folder)
    sampling_malloc = VernierRs::Collector.new(:malloc).tap(&:start) if seed % 4 < 2
  end
  interval = Intervals.of(seed).first
  native = seed.odd? && Hazards::CAPABILITIES[:native_frames]
  result = VernierRs.profile(interval:, native:, out: "#{folder}/outer.json") do
    deadline = Work.now + seconds
    Array.new(3) do |index|
      Thread.new do
        random = Random.new((seed * 3) + index)
        hazards = Hazards.new(random, "#{folder}/#{index}.json.gz", seed)
        hazards.run_one while Work.now < deadline
      end
    end.each(&:join)
  end
  Hazards.check(result)
  sampling_malloc&.stop
  JSON.parse(File.read("#{folder}/outer.json", encoding: "UTF-8"))
end

# The process ends with a profile running.
VernierRs.start_profile(interval: Intervals.of(seed).first)
Work.spin(0.01)
