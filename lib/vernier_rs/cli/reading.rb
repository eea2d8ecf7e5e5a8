# frozen_string_literal: true

require_relative "../terminal"
require_relative "command"
require_relative "progress"

module VernierRs
  module CLI
    # A subcommand that reads profiles.
    class Reading < Command
      STATES = %w[active cpu gc native gvl blocked idle all].freeze
      GROUPINGS = %w[method line app file gem class require label].freeze

      # Ruby can't interrupt the extension, so Ctrl-C is left to the system.
      def call(arguments)
        trap("INT", "SYSTEM_DEFAULT")
        super
      end

      private

      def define_filter_flags
        repeatable("--thread TEXT",
                   "Only threads with this in their name, or with this id, or `main`")
        repeatable("--focus TEXT", "Only stacks with this in a method's or a file's name")
        repeatable("--ignore TEXT", "No such stacks. These three may be repeated")
        flag("--label NAME=VALUE",
             "Only samples with this label; may be repeated") do |text, earlier|
          [*earlier, text.split("=", 2).values_at(0, 1)]
        end
        choice("--state STATE", STATES, "Only time in this state; `active` is all but idle waits:")
        number("--max-bytes N", Integer, 1..(2**62),
               "The most that a file may unpack to (default: 1 GiB)")
      end

      def define_table_flags
        number("--top N", Integer, 1..1_000_000_000, "How many rows (default: 20)")
        choice("--by WHAT", GROUPINGS, "What a row is:")
        flag("--allocations", "A time profile's sampled allocations, and not its time")
        flag("--json", "Print JSON, in seconds and bytes")
      end

      def filter = settings.slice(:thread, :focus, :ignore, :state, :label)

      def report_options = settings.merge(Terminal.describe($stdout))

      def load(file, progress)
        progress.step("Reading #{file}")
        Result.load(file == "-" ? $stdin.binmode : file, **settings.slice(:max_bytes))
      end

      def load_all(files, progress)
        results = files.each_with_index.map do |file, index|
          progress.count = "#{index + 1} of #{files.size}" if files.size > 1
          load(file, progress)
        end
        progress.count = nil
        results.one? ? results.first : merge(files, results, progress)
      end

      def merge(files, results, progress)
        progress.step("Merging")
        Result.merge(results)
      rescue Error => e
        odd = results.index { |result| result.meta[:mode] != results.first.meta[:mode] } or raise
        raise Error, "can't merge #{files.first.inspect} and #{files[odd].inspect}: #{e.message}"
      end

      def show(text)
        $stdout.binmode.write(text)
        $stdout.flush
      rescue Errno::EPIPE
        nil
      rescue SystemCallError => e
        raise Error, "can't write to standard output: #{e.class.new.message}"
      end
    end
  end
end
