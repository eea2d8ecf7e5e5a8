# frozen_string_literal: true

require "tmpdir"
require "zlib"
require_relative "table"

module Bench
  # What the commands need for a folder of the shop's periods. PERIODS sets each worker's count.
  class FolderTable < Table
    WORKERS = 16
    COMMANDS = {
      "view" => ->(folder) { ["view", folder] },
      "view --requests" => ->(folder) { ["view", folder, "--requests"] },
      "view --to +1s" => ->(folder) { ["view", folder, "--to", "+1s"] },
      "diff" => ->(folder) { ["diff", folder, folder] },
      "open" => ->(folder) { ["open", folder, "--no-browser"] }
    }.freeze

    private

    def title = "A folder of #{WORKERS} workers' periods: peak RSS, and CPU time"

    def ruby = [File.expand_path("../../bin/shop", __dir__), "ruby"]

    def counts = Integer(ENV.fetch("PERIODS", 120)).ceildiv(10).then { [_1, 10 * _1] }

    def headings = ["Command", *counts.map { "#{WORKERS * _1} files" }, "Target"]

    def each_row
      Dir.mktmpdir do |scratch|
        seeds = work("shop_periods", scratch, 6).map { File.read(_1) }
        folders = counts.map { fill("#{scratch}/#{_1}", seeds, _1) }
        chosen(COMMANDS).each do |name, arguments|
          small, large = folders.map { measure(arguments.call(_1), scratch) }
          is_met = large.first < [1e9, 2 * small.first].min
          yield [name, cell(*small), cell(*large), verdict("under 1 GB, and twice:", is_met)]
        end
      end
    end

    # Copies of the seeds, with each worker's process ids and each period's times. Only the header
    # differs between periods, so it is a gzip member of its own.
    def fill(folder, seeds, count)
      Dir.mkdir(folder)
      (1..WORKERS).each do |pid|
        parts = seeds.map { split(_1.gsub(/"(?:pid|processId)":"?\K\d+/, pid.to_s)) }
        count.times do |index|
          header, body = parts[index % parts.size]
          start = (1_800_000_000 + (30 * index)) * 1_000_000_000
          dated = Zlib.gzip(header.sub(/"unixStartedAt":\K\d+/, start.to_s))
          File.binwrite("#{folder}/#{pid}-#{index}.json.gz", dated + body)
        end
      end
      folder
    end

    def split(text)
      header, *rest = text.partition(',"libs":')
      [header, Zlib.gzip(rest.join, level: 2)]
    end

    # The peak RSS in bytes, and the seconds of CPU time.
    def measure(arguments, scratch)
      report = 'at_exit { warn File.read("/proc/self/status")[/VmHWM:\s*(\d+)/, 1], ' \
               "Process.clock_gettime(:CLOCK_PROCESS_CPUTIME_ID) }; load ARGV.shift"
      command = [*RUBY, "-e", report, File.expand_path("../../exe/vernier-rs", __dir__), *arguments]
      system({ "TMPDIR" => scratch }, *command, out: File::NULL, err: "#{scratch}/log",
                                                exception: true)
      kilobytes, seconds = File.readlines("#{scratch}/log").last(2).map(&:to_f)
      [kilobytes * 1024, seconds]
    end

    def cell(bytes, seconds) = "#{(bytes / 1e6).round} MB, #{seconds.round(1)} s"
  end
end
