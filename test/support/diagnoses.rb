# frozen_string_literal: true

# Reads findings out of a result.
module Diagnoses
  # Returns the finding. +at+ is the name of the test's method that it must point into.
  def assert_finds(rule, result, message, at: nil)
    found = result.findings.find { _1[:rule] == rule }
    assert found, "#{rule} should be among #{result.findings}"
    assert_match message, found[:message]
    assert_points_at(at, found) if at
    found
  end

  def refute_finds(rule, result) = assert_empty(result.findings.select { _1[:rule] == rule })

  # Profiles source in a new process, and returns the result.
  def profile_script(source, *flags, before: "", env: {})
    succeeded(run_script(<<~RUBY, *flags, env:))
      #{before}
      VernierRs.profile(out: "script.json") do
        #{source}
      end
    RUBY
    VernierRs::Result.load(path("script.json"))
  end

  # A result of one thread's samples, as #sketch takes them.
  def sketched(samples) = VernierRs::Result.load(path(sketch("sketch.json", { "main" => samples })))

  def cpu_seconds(result) = result.time_breakdown.values_at(:running, :gc).sum

  # Uses that much CPU time, however busy the machine is.
  def compute(seconds)
    deadline = cpu_now + seconds
    (1..5000).inject { |sum, number| sum + number } while cpu_now < deadline
  end

  def in_threads(count, &) = Array.new(count) { Thread.new(&) }.each(&:join)

  private

  def assert_points_at(name, found)
    file, first = method(name).source_location
    last = first + File.readlines(file).drop(first).index { _1.strip.empty? }
    assert file.end_with?(found[:file]), "#{found[:file]} should be #{file}"
    assert_includes first..last, found[:line]
  end
end
