# frozen_string_literal: true

require "tmpdir"
require_relative "table"

module Bench
  # What <tt>diff FOLDER</tt> says after a deploy of Redmine.
  class ReleasesTable < Table
    ROUTE = "GET /issues/:id"

    private

    def title = "Deploys of Redmine on Puma, under load"

    def headings = ["The deploy", "Right", "Target"]

    def ruby = with_programs

    def each_row
      unchanged, planted = work("releases", ENV.fetch("TRIALS", 10)).transpose
      yield row("changes nothing, and gets no finding", unchanged, &:empty?)
      yield row("slows a route by 20%: the first finding, with its line", planted) { found?(_1[0]) }
    end

    def found?(finding)
      finding && finding["message"].include?(ROUTE) && finding["file"]&.end_with?("planted.rb")
    end

    def row(name, trials, &)
      right, wrong = trials.partition(&)
      wrong.each { |findings| warn "wrong: #{findings.map { _1.values_at("message", "file") }}" }
      [name, "#{right.size} of #{trials.size}", verdict("9 in 10", right.size >= 0.9 * trials.size)]
    end
  end

  # What recording its tests costs a suite. SUITE is the command, which runs in this folder. Its
  # helper requires vernier_rs/rspec or vernier_rs/minitest if RECORDED is set.
  class SuiteTable < Table
    RUN = [*RUBY, "#{ROOT}/exe/vernier-rs", "run", "--quiet"].freeze
    SET_UPS = { "plain" => nil, "none, as a control" => nil, "10 ms" => %w[--interval 10ms],
                "500 µs" => [] }.freeze

    private

    def title = "A whole run of `#{ENV.fetch("SUITE", "SUITE=COMMAND")}`"

    def headings = ["Interval", "Wall ratio"]

    def each_row
      return unless ENV.key?("SUITE")

      times = alternate(SET_UPS.keys) { |name| seconds(SET_UPS[name]) }
      plain = times.delete("plain")
      times.each do |name, own|
        yield [name, with_error(*estimate(own.zip(plain).map { |its, base| its / base }))]
      end
    end

    def seconds(flags)
      Dir.mktmpdir do |folder|
        run = flags ? [{ "RECORDED" => "1" }, *RUN, *flags, "--output-dir", folder, "--"] : []
        began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
        system(*run, "sh", "-c", ENV.fetch("SUITE"), %i[out err] => File::NULL, exception: true)
        Process.clock_gettime(Process::CLOCK_MONOTONIC) - began
      end
    end
  end
end
