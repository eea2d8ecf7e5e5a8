# frozen_string_literal: true

require "json"
require_relative "../stackprof"

module StackProf
  # The plain reports of a result. `vernier-rs view` reads the same files, and has the others.
  class Report
    # Reads JSON or a dump. A dump is parsed as data, so its Symbol values come back as Strings.
    def self.from_file(file)
      VernierRs.const_get(:Source).read(file, 2**62) do |bytes|
        new(VernierRs.const_get(:Native).stackprof_data(bytes))
      end
    end

    attr_reader :data

    def initialize(data)
      @data = data
    end

    def version = data[:version]

    def modeline = "#{data[:mode]}(#{data[:interval]})"

    def overall_samples = data[:samples]

    # By id, the hottest first.
    def frames(by_total = false) # rubocop:disable Style/OptionalBooleanParameter
      data[:frames].sort_by { |_, frame| -frame[by_total ? :total_samples : :samples] }.to_h
    end

    def print_dump(out = $stdout) = out.puts(Marshal.dump(data))

    def print_json(out = $stdout) = out.puts(JSON.generate(data, max_nesting: false))

    # After the limit come four lists: files to keep and to drop, and names to keep and to drop.
    def print_text(by_total = false, limit = nil, *filters) # rubocop:disable Style/OptionalBooleanParameter
      out = filters[4] || $stdout
      out.puts(heading, "     TOTAL    (pct)     SAMPLES    (pct)     FRAME")
      rows = frames(by_total).values.select { wanted?(_1, filters) }
      rows.first(limit || rows.size).each do |frame|
        name = VernierRs.const_get(:Native).printable(frame[:name].to_s)
        out.puts("#{share(frame[:total_samples])}  #{share(frame[:samples])}     #{name}")
      end
    end

    private

    def heading
      missed, in_gc = data.values_at(:missed_samples, :gc_samples)
      rule = "=" * 34
      [rule, "  Mode: #{modeline}",
       format("  Samples: %d (%.2f%% miss rate)", overall_samples,
              percent(missed, missed + overall_samples)),
       format("  GC: %d (%.2f%%)", in_gc, percent(in_gc)), rule]
    end

    def wanted?(frame, (files, not_files, names, not_names))
      file, name = frame.values_at(:file, :name).map(&:to_s)
      (!files || file.start_with?(*files)) && !file.start_with?(*not_files) &&
        (!names || names.any? { _1.match?(name) }) && Array(not_names).none? { _1.match?(name) }
    end

    def percent(count, all = overall_samples) = all.zero? ? 0 : 100.0 * count / all

    def share(count) = format("%10d %8s", count, format("(%.1f%%)", percent(count)))
  end
end
