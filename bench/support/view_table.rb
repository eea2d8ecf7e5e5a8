# frozen_string_literal: true

require "tmpdir"
require_relative "table"

module Bench
  # How long the command takes to show a large profile, from its start to its exit.
  class ViewTable < Table
    SAMPLES = 1_000_000

    private

    def title = "`view` of one gzipped file, with the start of Ruby"

    def profilers = @profilers ||= [OURS, *("vernier" if verniers_command)]

    def headings = ["Samples", *profilers, "Target"]

    def each_row
      Dir.mktmpdir do |folder|
        small, large = [SAMPLES / 10, SAMPLES].map do |count|
          work("long_profile", count, "#{folder}/#{count}.json.gz")
        end
        ours, peer = measure(profilers, large)
        outcome = peer ? verdict("a fifth:", ours <= peer / 5) : "needs Vernier"
        yield [SAMPLES, *[ours, *peer].map { cell(_1) }, outcome]
        yield short_row(measure([OURS], small).first, ours)
      end
    end

    def short_row(short, long)
      outcome = verdict("a tenth or more:", long <= 10 * short)
      [SAMPLES / 10, cell(short), *profilers.drop(1).map { "" }, outcome]
    end

    def measure(profilers, file)
      passes = alternate(profilers) do |profiler|
        ours = File.expand_path("../../exe/vernier-rs", __dir__)
        command = profiler == OURS ? ours : verniers_command
        started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
        system(*RUBY, command, "view", file, out: File::NULL, exception: true)
        Process.clock_gettime(Process::CLOCK_MONOTONIC) - started
      end
      passes.values.map { median(_1) }
    end

    def verniers_command
      script = 'print File.expand_path("../../exe/vernier", ' \
               '$LOADED_FEATURES.grep(%r{/lib/vernier\.rb\z}).first)'
      @verniers_command ||=
        IO.popen([*RUBY, "-rvernier", "-e", script], err: File::NULL, &:read)[/.+/]
    end

    def cell(seconds) = format("%.2f s", seconds)
  end
end
